from functools import cached_property

from app.broker import Broker
from app.database import Database
from app.settings import Settings
from app.storage import LocalStorage, open_storage


class Backend:
    """The three things that the API and the workers share, each opened when first used."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def __reduce__(self) -> tuple[type["Backend"], tuple[Settings]]:
        # A child process makes its own connections.
        return Backend, (self.settings,)

    @cached_property
    def database(self) -> Database:
        return Database(self.settings.database_url)

    @cached_property
    def storage(self) -> LocalStorage:
        return open_storage(self.settings.storage_url, self.settings.data_dir)

    @cached_property
    def broker(self) -> Broker:
        return Broker(self.settings.broker_url)
