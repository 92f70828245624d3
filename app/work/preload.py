"""Imported by the fork server, so that each child starts warm."""

import gc

import sqlalchemy.dialects.postgresql.psycopg
import sqlalchemy.dialects.sqlite  # noqa: F401
from sqlalchemy.orm import configure_mappers

from app import children, cli  # noqa: F401
from app.logs import configure_logging
from app.work import ingest, jobs, measures, queries  # noqa: F401

configure_logging()
configure_mappers()
# A collection in a child would touch, and so copy, every page that it shares.
gc.freeze()
