from fastapi import FastAPI


def add_examples(app: FastAPI) -> None:
    pass
