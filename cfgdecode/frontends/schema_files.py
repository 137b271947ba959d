"""Loads a JSON Schema from a JSON or YAML file, together with the files that its `$ref`s name.

Each of those files is embedded under `$defs` with an `$id`, which is how the specification bundles
schemas. So the schema reader never opens a file, and nothing here opens a connection.
"""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urldefrag, urljoin

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.schema.keywords import KEYWORDS

YAML_SUFFIXES = (".yaml", ".yml")
_MAPS = ("properties", "patternProperties", "dependencies", "dependentSchemas")
_MAPS_OF_SCHEMAS = (*_MAPS, "$defs", "definitions")
_DATA = ("enum", "const", "default", "examples", "example")

Object = dict[str, Any]
_Result = TypeVar("_Result")


def read_utf8(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GrammarError(f"{file} is not UTF-8 ({error}); save it as UTF-8") from None


def read_schema_file(file: Path, read: Callable[[Object | bool], _Result]) -> _Result:
    """Pass the bundled schema to `read`. A missing file is an error only if `read` needs it."""
    bundle = _Bundle()
    try:
        schema = bundle.load(Path(os.path.abspath(file)))
    except RecursionError:
        raise LimitExceeded(f"the schema in {file} is nested too deeply to be read") from None
    try:
        return read(schema)
    except GrammarError as error:
        for reference, path in bundle.missing.items():
            if f"{reference!r} is outside this schema" in str(error):
                message = f"the $ref {reference!r} names the file {path}, which does not exist"
                raise GrammarError(message) from None
        raise


class _Bundle:
    def __init__(self) -> None:
        self.missing: dict[str, Path] = {}  # The references to files that do not exist.
        self._length = 0
        self._documents: dict[Path, Object] = {}
        self._ids: dict[Path, str] = {}
        self._id_keyword, self._draft = "$id", ""

    def load(self, file: Path) -> Object | bool:
        root = self._parse(file)
        if isinstance(root, bool):
            return root
        self._draft = _draft_of(root)
        self._id_keyword = "id" if "draft-04" in self._draft else "$id"
        self._add(file, root)
        files = [file]
        for each in files:  # The list grows as references lead to new files.
            files += self._link(each)
        if len(files) > 1:
            definitions = root.setdefault("$defs", {})
            if not isinstance(definitions, dict):
                raise GrammarError(f'"$defs" in {file} must be an object')
            for other in files[1:]:
                name = os.path.relpath(other, file.parent)
                while name in definitions:
                    name += "'"
                definitions[name] = self._as_resource(other)
            root[self._id_keyword] = self._ids[file]
        return root

    def _parse(self, file: Path) -> Object | bool:
        text = read_utf8(file)
        self._length += len(text)
        limits.check("schema_length", self._length, "the length of the schema's files")
        is_yaml = file.suffix.lower() in YAML_SUFFIXES
        try:
            if is_yaml:
                from cfgdecode.frontends.yaml_data import parse_yaml  # Importing takes 15 ms.

                document = parse_yaml(text)
            else:
                document = json.loads(text)
        except ValueError as error:
            raise GrammarError(f"{file} is not {'YAML' if is_yaml else 'JSON'}: {error}") from None
        if not isinstance(document, dict | bool):
            raise GrammarError(f"a schema must be an object, true or false, unlike {file}")
        return document

    def _add(self, file: Path, document: Object) -> None:
        own = document.get("$id", document.get("id"))
        uri = _join(file.as_uri(), own) if isinstance(own, str) else file.as_uri()
        self._documents[file] = document
        self._ids[file] = file.as_uri() if uri in self._ids.values() else uri

    def _link(self, file: Path) -> list[Path]:
        """Point the references in `file` at the ids of other files. Return the new files."""
        schemas = list(self._subschemas(self._documents[file], self._ids[file]))
        own_ids, new_files = {base for _, base in schemas}, []
        for schema, base in schemas:
            reference = schema.get("$ref")
            if not isinstance(reference, str):
                continue
            uri, _, fragment = reference.partition("#")
            if not uri or _join(base, uri) in own_ids:
                continue
            # A reference that names no file stays, and the reader refuses it if it is needed.
            if (other := self._file_of(uri, file)) is None:
                continue
            if not os.path.isfile(other):
                self.missing[reference] = other
                continue
            if other not in self._documents:
                document = self._parse(other)
                self._add(other, {"allOf": [document]} if isinstance(document, bool) else document)
                new_files.append(other)
            schema["$ref"] = f"{self._ids[other]}#{fragment}"
        return new_files

    def _file_of(self, uri: str, holder: Path) -> Path | None:
        """The file at a relative path, or at a URI in the same folder as the holder's `$id`."""
        path = uri.removeprefix(_join(self._ids[holder], "./"))
        if path.startswith(("/", "\\")) or ":" in path.partition("/")[0]:
            return None
        return Path(os.path.abspath(holder.parent / unquote(path)))

    def _subschemas(self, root: Object, root_id: str) -> Iterator[tuple[Object, str]]:
        """Each object that may be a schema, with its base URI. YAML's aliases are visited once."""
        pending: list[tuple[Any, str]] = [(root, root_id)]
        seen = set()
        while pending:
            value, base = pending.pop()
            if not isinstance(value, dict | list) or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, list):
                pending += [(item, base) for item in value]
                continue
            if value is not root and isinstance(own := value.get(self._id_keyword), str):
                base = _join(base, own)
            yield value, base
            for name, inner in value.items():
                if name in _MAPS_OF_SCHEMAS and isinstance(inner, dict):
                    pending += [(item, base) for item in inner.values()]
                elif name not in _DATA:
                    pending.append((inner, base))

    def _as_resource(self, file: Path) -> Object:
        document = self._documents[file]
        if self._draft and _draft_of(document) not in ("", self._draft):
            raise GrammarError(f'{file} has another "$schema" than the file that refers to it')
        if not self._draft and (draft := _draft_of(document)) and "2020-12" not in draft:
            raise GrammarError(
                f'{file} has a "$schema", but the file that refers to it has none and so is read '
                f'as draft 2020-12; add "$schema": {json.dumps(document["$schema"])} to that file'
            )
        if "$ref" in document and "draft-0" in self._draft:
            # Up to draft 7, everything beside a `$ref` is ignored, and that includes an id.
            kept = {n: v for n, v in document.items() if n not in KEYWORDS or "def" in n}
            document = kept | {"allOf": [{"$ref": document["$ref"]}]}
        document.pop("$schema", None)
        document[self._id_keyword] = self._ids[file]
        return document


def _draft_of(document: Object) -> str:
    return str(document.get("$schema", "")).rpartition("//")[2].rstrip("#")


def _join(base: str, uri: str) -> str:
    try:
        return urldefrag(urljoin(base, uri)).url
    except ValueError:  # Not a URI, though still usable as a name.
        return uri
