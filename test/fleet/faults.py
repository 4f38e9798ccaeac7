"""Each way in which a store may offer what a vehicle must refuse, with the reason that it must give."""

import json

from fleet.support import Files, card_of, force, variant, version_of

from beam_tracking_ros.api import fleet


def _published(store, key, model, folder, **changes):
    other = variant(model, folder / f"other{len(list(folder.iterdir()))}.beam", **changes)
    fleet.publish(other, store, key)
    return other


def _republished_as(change):
    """Prepared in a store of its own, so that a polling vehicle never sees it intact."""

    def spoil(store, key, model, folder):
        draft = str(folder / f"draft{len(list(folder.iterdir()))}")
        other = _published(draft, key, model, folder)
        source, target = Files(draft), Files(store)
        (pointer,), (path,) = source.pointers(), source.under("models")
        envelope = json.loads(source[pointer])
        target[path] = change(envelope, other.read_bytes())
        target[pointer] = json.dumps(envelope).encode()

    return spoil


def _flip_a_bit(envelope, content):
    return content[:1000] + bytes([content[1000] ^ 1]) + content[1001:]


def _drop_the_signature(envelope, content):
    del envelope["signature"]
    return content


def _edit_the_pointer(envelope, content):
    envelope["pointer"]["action"] = "rollback"
    return content


def _sign_with_another_key(store, key, model, folder):
    fleet.keygen(folder / "stranger")
    _published(store, folder / "stranger", model, folder)


def _use_a_newer_format(store, key, model, folder):
    force(store, key, variant(model, folder / "newer.beam", format=99).read_bytes())


def _change_the_codebook(store, key, model, folder):
    _published(store, key, model, folder, codebook=card_of(model)["codebook"] | {"span": 2.5})


def _borrow_from_another_channel(store, key, model, folder):
    trial = variant(model, folder / "trial.beam")
    fleet.publish(trial, store, key, channel="trial")
    files = Files(store)
    (pointer,) = files.under("channels/trial")
    assert version_of(trial) in pointer
    files[pointer.replace("/trial/", "/stable/")] = files[pointer]


FAULTS = {
    "damaged: it is not the file that was signed": _republished_as(_flip_a_bit),
    "unsigned": _republished_as(_drop_the_signature),
    "wrongly signed": _sign_with_another_key,
    "newer format 99": _use_a_newer_format,
    "changed since": _republished_as(_edit_the_pointer),
    "damaged or not a model": lambda store, key, *_: force(store, key, b"signed, but no model"),
    "another codebook": _change_the_codebook,
    "signed for the channel 'trial'": _borrow_from_another_channel,
}
