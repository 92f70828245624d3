from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import insert
from sqlalchemy.orm import Session

from app.tables import Base, Resource


@dataclass
class Outcome:
    """What a child found. The worker writes it in one transaction with the status."""

    fields: dict[str, Any]
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """New rows, by table name."""

    def record(self, session: Session, resource: Resource) -> None:
        for name, value in self.fields.items():
            setattr(resource, name, value)
        for table, rows in self.rows.items():
            if rows:
                session.execute(insert(Base.metadata.tables[table]), rows)
