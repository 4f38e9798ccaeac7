"""beamtrack fleet."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from beam_tracking_ros import api
from beam_tracking_ros.cli import options
from beam_tracking_ros.common.defaults import DEFAULT_CHANNEL
from beam_tracking_ros.common.errors import InputError

app = typer.Typer()
fleet = typer.Typer(help="Upload drives, train centrally and update vehicles.", no_args_is_help=True)
app.add_typer(fleet, name="fleet")

Store = Annotated[str, Option(metavar="URL", help="A folder, or an fsspec URL such as s3://bucket/fleet.")]
Key = Annotated[Path, Option(help="The private key.")]
Channel = Annotated[str, Option(help="Each channel has one version in force.")]


@fleet.command()
def keygen(key: Annotated[Path, Argument(help="The private key to write.")]) -> None:
    """Write KEY, which signs models, and KEY.pub, which vehicles check them with."""
    print(f"Wrote {key}, to keep secret, and {api.fleet.keygen(key)}, for the vehicles")


@fleet.command()
def upload(
    bags: Annotated[list[Path], Argument(metavar="BAGS", help="Bags, or folders of bags.")],
    store: Store,
    delete: Annotated[bool, Option("--delete", help="Delete each bag once its copy is verified.")] = False,
) -> None:
    """Send bags to the store. After an interruption, the same command sends the rest."""
    failures, count = [], 0
    for each in api.fleet.uploads(bags, store, delete=delete):
        count += 1
        if each.failed:
            failures.append(each.outcome)
        else:
            print(f"{each.bag}: {each.outcome} ({each.sent_bytes / 1e6:.1f} MB sent)", flush=True)
    if failures:
        raise InputError(f"{len(failures)} of {count} bags were not sent: {'; '.join(failures)}")
    if not count:
        print("No bags to send")


@fleet.command()
def train(
    store: Store,
    key: Key,
    channel: Channel = DEFAULT_CHANNEL,
    from_current: Annotated[bool, Option("--from-current", help="Go on from the current weights.")] = False,
    preset: Annotated[str | None, Option(help="Default: the current model's, else tracker.")] = None,
    config: options.Config = None,
    seed: options.Seed = None,
    steps: options.Steps = None,
    params: options.Params = None,
    feedback: Annotated[str, Option(help="Compare under none, best, sweep or probe:K.")] = "best",
    tolerance: Annotated[float, Option(help="dB by which a site may get worse.")] = 0.0,
    out: Annotated[Path | None, Option(help="Also write the candidate here, published or not.")] = None,
    overwrite: options.Overwrite = False,
    cache: Annotated[Path | None, Option(help="The folder for downloaded bags and checkpoints.")] = None,
) -> None:
    """Train on the store's drives, and publish if no site gets worse. The same command resumes."""
    outcome = api.fleet.train(
        store, key, channel=channel, from_current=from_current, feedback=feedback, tolerance=tolerance,
        out=out, overwrite=overwrite, cache=cache, config=config, site=params, preset=preset, seed=seed,
        steps=steps,
    )  # fmt: skip
    if outcome is None:
        return
    if outcome.comparison is None:
        print("Nothing to do: the current model came from the same bags and settings")
        return
    _print_comparison(outcome.comparison)
    if outcome.published:
        print(f"Published {outcome.published.version} to '{channel}'")
    else:
        print("Not published: the candidate is worse, and the current model stays")


@fleet.command()
def publish(
    model: Annotated[str, Argument(help="A model file, or a shipped model's name.")],
    store: Store,
    key: Key,
    channel: Channel = DEFAULT_CHANNEL,
) -> None:
    """Sign a model and put it in force."""
    print(f"Published {api.fleet.publish(model, store, key, channel=channel).version} to '{channel}'")


@fleet.command()
def rollback(
    store: Store,
    key: Key,
    to: Annotated[str | None, Option(metavar="VERSION", help="Default: the one before.")] = None,
    channel: Channel = DEFAULT_CHANNEL,
) -> None:
    """Put an earlier version in force again."""
    print(f"Rolled '{channel}' back to {api.fleet.rollback(store, key, to=to, channel=channel).version}")


@fleet.command()
def pull(
    store: Store,
    public_key: Annotated[Path, Option(help="Accept only what this key verifies.")],
    out: Annotated[Path, Option(help="The model file to write, or to update.")],
    channel: Channel = DEFAULT_CHANNEL,
    cache: Annotated[Path | None, Option(help="The folder that remembers accepted versions.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fetch and verify the version in force."""
    pointer = api.fleet.pull(store, public_key, out, channel=channel, cache=cache, overwrite=overwrite)
    print(f"{out} is version {pointer.version}")


@fleet.command()
def status(
    store: Store,
    public_key: Annotated[Path | None, Option(help="Check the signatures with this key.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show the store's channels, their versions and the number of bags."""
    found = api.fleet.status(store, public_key)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f"{found['store']}: {found['bags']} bags")
    for name, channel in found["channels"].items():
        print(f"{name}: {channel['version'] or 'no acceptable version'} in force")
        for each in reversed(channel["history"]):
            print(f"  {each['time']}  {each['action']:8}  {each['version']}  {each['size'] / 1e6:.1f} MB")
        for pointer in channel["refused"]:
            print(f"  refused: channels/{name}/{pointer}")
    if found["channels"] and not found["verified"]:
        print("Signatures were not checked: give --public-key")


def _print_comparison(comparison: dict[str, Any]) -> None:
    for name, site in comparison["sites"].items():
        show = "{:.3f} dB lost".format if site["measure"] == "loss_db" else "{:.1%} missed".format
        line = f"{name}, {site['frames']} held-out frames: candidate {show(site['candidate'])}"
        if site["current"] is not None:
            line += f", current {show(site['current'])}: {'no worse' if site['no_worse'] else 'worse'}"
        print(line + " (the current model learnt from these frames)" * site["seen_by_current"])
    for name in comparison["not_compared"]:
        print(f"{name}: too few sweeps to compare on")
