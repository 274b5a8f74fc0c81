"""The model file: an uncompressed NumPy .npz of plain arrays, one of which holds a JSON header.

Format 2 added sparse encoders and support vectors. Format 3 made the calibration a kind of model, and added
the training profile and each column's decimal mark, century, placeholder and levels.
The dictionaries named *_KEYS map stored keys to field names.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from dgt import __version__
from dgt.data.encoder import SCALES, Encoder
from dgt.data.schema import Column, Schema
from dgt.models.base import Arrays, Model
from dgt.models.calibrated import CalibratedModel, compute_boundary_probability
from dgt.models.registry import deserialize_model, serialize_model
from dgt.predictor.profile import TrainingProfile
from dgt.runtime.errors import DgtError

FORMAT = 3
_ENCODER_ARRAY_KEYS = {"fill": "imputation_values", "centre": "mean", "spread": "standard_deviation"}
_ENCODER_KEYS = {
    "scale": "scale",
    "number_names": "number_names",
    "category_names": "category_names",
    "levels": "levels",
    "sparse": "is_sparse",
    "indicators": "indicator_indices",
}
_SCHEMA_KEYS = {
    "names": "names",
    "has_header": "has_header",
    "inputs": "features",
    "label": "label",
    "left_out": "excluded_columns",
    "indices": "index_range",
    "used_indices": "used_indices",
}
_COLUMN_KEYS = {
    "name": "name",
    "position": "position",
    "kind": "kind",
    "style": "date_format",
    "decimal": "decimal",
    "first_year": "first_year",
    "placeholder": "placeholder",
    "levels": "levels",
}
_PROFILE_KEYS = {
    "profile.lower_bounds": "lower_bounds",
    "profile.upper_bounds": "upper_bounds",
    "profile.missing_fractions": "missing_fractions",
    "profile.row_hashes": "row_hashes",
    "profile.hash_sum": "hash_sum",
    "profile.chance_match_fraction": "chance_match_fraction",
}
_CORRUPTION_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    IndexError,
    AttributeError,
    EOFError,
    RuntimeError,
    OSError,
    zipfile.BadZipFile,
)


def write_model(file: IO[bytes], fields: Mapping[str, Any]) -> None:
    """Write a `Predictor`, given as its `fields`, to `file`."""
    encoder, schema, profile = fields["encoder"], fields["schema"], fields["profile"]
    arrays: dict[str, Any] = serialize_model(fields["model"], "model")
    arrays |= _to_stored(encoder, _ENCODER_ARRAY_KEYS)
    arrays |= _to_stored(profile, _PROFILE_KEYS) if profile else {}
    header = {
        "format": FORMAT,
        "written_by": f"dgt {__version__}",
        "classes": fields["classes"],
        "encoder": _to_stored(encoder, _ENCODER_KEYS),
        "schema": schema and _serialize_schema(schema),
        "about": fields["about"],
    }
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_model(file: IO[bytes], name: str) -> dict[str, Any]:
    """Return the fields of the `Predictor` in `file`. Error messages call the file `name`."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            arrays = {
                member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members
            }
        header = json.loads(arrays["header"].tobytes())
        if header["format"] <= FORMAT:
            return _deserialize_fields(header, arrays)
    except _CORRUPTION_ERRORS as error:
        raise DgtError(f"{name} is truncated, corrupt, or not a dgt model") from error
    raise DgtError(f"{name} has format {header['format']}, and this dgt reads up to {FORMAT}; upgrade dgt")


def _to_stored(instance: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(instance, field_name) for key, field_name in keys.items()}


def _from_stored(stored: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {field_name: stored[key] for key, field_name in keys.items() if key in stored}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"member {member.filename} is compressed, so its size has no bound")
    # Read in full, so that the archive's checksum is verified before NumPy parses the bytes.
    return np.asarray(np.load(io.BytesIO(archive.read(member)), allow_pickle=False))


def _deserialize_fields(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    encoder = Encoder(
        **_from_stored(header["encoder"], _ENCODER_KEYS) | _from_stored(arrays, _ENCODER_ARRAY_KEYS)
    )
    model = deserialize_model(arrays, "model") if header["format"] >= 3 else _migrate_model(header, arrays)
    profile_fields = _from_stored(arrays, _PROFILE_KEYS)
    profile = TrainingProfile(**profile_fields) if profile_fields else None
    is_consistent = (
        encoder.scale in SCALES
        and encoder.mean.shape == encoder.standard_deviation.shape == (len(encoder.names),)
        and encoder.imputation_values.shape == (len(encoder.number_names),)
        and np.isin(model.classes, np.arange(len(header["classes"]))).all()
        and (profile is None or len(profile.lower_bounds) in (0, len(encoder.number_names)))
    )
    if not is_consistent:
        raise ValueError("the shapes of the encoder, the model and the profile do not match")
    return {
        "classes": header["classes"],
        "encoder": encoder,
        "model": model,
        "schema": header["schema"] and _deserialize_schema(header["schema"], encoder),
        "profile": profile,
        "about": header["about"],
    }


def _migrate_model(header: dict[str, Any], arrays: Arrays) -> Model:
    """Return the model of a file of format 1 or 2, with the labels that it always gave."""
    model = deserialize_model(arrays | {"model.kind": np.asarray(header["kind"])}, "model")
    if "sigmoids" not in arrays:
        return model
    sigmoids, is_binary = arrays["sigmoids"], len(model.classes) == 2
    threshold = compute_boundary_probability(sigmoids) if is_binary else None
    return CalibratedModel(model, model.classes, sigmoids, np.zeros(len(sigmoids)), threshold, not is_binary)


def _serialize_schema(schema: Schema) -> dict[str, Any]:
    columns = [
        {key: value for key, value in _to_stored(column, _COLUMN_KEYS).items() if value not in (None, ())}
        for column in schema.features
    ]
    return _to_stored(schema, _SCHEMA_KEYS) | {"inputs": columns}


def _deserialize_schema(stored: dict[str, Any], encoder: Encoder) -> Schema:
    encoder_levels = dict(zip(encoder.category_names, encoder.levels, strict=True))  # for formats 1 and 2
    columns = []
    for column in stored["inputs"]:
        levels = tuple(filter(None, column.get("levels", encoder_levels.get(column["name"], ()))))
        columns.append(Column(**_from_stored(column | {"levels": levels}, _COLUMN_KEYS)))
    tuples = {key: tuple(stored[key]) for key in ("indices", "used_indices") if stored.get(key)}
    return Schema(**_from_stored(stored | tuples | {"inputs": columns}, _SCHEMA_KEYS))
