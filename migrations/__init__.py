"""Alembic's scripts. Being a package, they ship in the wheel and work in an editable install."""
