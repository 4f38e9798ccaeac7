"""The parameters that make a vehicle part of a fleet. By default nothing is recorded and nothing fetched."""

from pydantic import Field, field_validator, model_validator

from beam_tracking_ros.common.defaults import DEFAULT_CHANNEL
from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.fleet.channels import CHANNEL_NAME
from beam_tracking_ros.fleet.credentials import check_store_url


class UpdateParameters(Settings):
    store: str = Field("", description="a folder or fsspec URL to take new models from")
    public_key: str = Field("", description="the key file that must verify them")
    channel: str = Field(DEFAULT_CHANNEL, pattern=f"^{CHANNEL_NAME}$", description="the channel to follow")
    poll_period: float = Field(30.0, ge=0.05, le=86_400, description="s between two looks at the store")
    cache: str = Field("", description="the folder for accepted models; default: ~/.local/state/beamtrack")

    @field_validator("store")
    @classmethod
    def _no_secret(cls, store: str) -> str:
        return check_store_url(store)

    @model_validator(mode="after")
    def _keyed(self) -> "UpdateParameters":
        if self.store and not self.public_key:
            raise ValueError("`store` needs `public_key`: the KEY.pub of `beamtrack fleet keygen KEY`")
        return self


class OutboxParameters(Settings):
    record_labelled: str = Field("", description="a folder for bags of only the labelled frames")
    record_limit: float = Field(2000.0, ge=0.1, description="MB that this folder may hold")
