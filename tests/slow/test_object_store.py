"""Files in S3, from a small store on loopback. It all runs in a network namespace, so no cloud can be reached."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest


class Store(BaseHTTPRequestHandler):
    """The part of S3 that reading needs, on the folders in the working directory."""

    def do_HEAD(self):
        path = self.local()
        exists = path.is_file() or (path.is_dir() and len(path.parts) == 1)
        self.answer(200 if exists else 404, path.read_bytes() if path.is_file() else b"", send=False)

    def do_GET(self):
        if "list-type" in (query := parse_qs(urlsplit(self.path).query)):
            bucket, prefix = self.local(), query.get("prefix", [""])[0]
            entries = {each.relative_to(bucket).as_posix(): each for each in sorted((bucket / prefix).glob("*"))}
            listed = [
                f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>"
                if each.is_dir()
                else f"<Contents><Key>{key}</Key><Size>{each.stat().st_size}</Size></Contents>"
                for key, each in entries.items()
            ]
            return self.answer(
                200,
                f"<ListBucketResult><KeyCount>{len(listed)}</KeyCount>{''.join(listed)}</ListBucketResult>".encode(),
            )
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        return self.answer(
            206, self.local().read_bytes()[first : last + 1], **{"Content-Range": f"bytes {first}-{last}/*"}
        )

    def local(self):
        return Path(unquote(urlsplit(self.path).path).strip("/"))

    def answer(self, status, content, send=True, **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if send else b"")

    def log_message(self, *arguments):
        pass


def read_through_the_store():
    import widedeep

    server = ThreadingHTTPServer(("127.0.0.1", 0), Store)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
    model, results = widedeep.load("model"), {}
    for url in json.load(sys.stdin):
        try:
            results[url] = model.predict(url, keep=["day"]).to_pydict()
        except widedeep.InputError as error:
            results[url] = str(error)
    print(json.dumps(results))


def test_files_folders_and_patterns(line, file, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq
    from namespaces import ISOLATED

    line.save(tmp_path / "model")
    file(gzip.compress(b"x\n1\n"), "bucket/table/day=1/a.csv.gz")
    file('{"x": 2}\n', "bucket/table/day=2/a.jsonl")
    pq.write_table(pa.table({"x": [3]}), file("", "bucket/table/day=3/a.parquet"))
    file("x\n99\n", "bucket/table/_temporary/a.csv")
    places = {
        "table": [1, 2, 3],
        "table/": [1, 2, 3],
        "table/day=3/a.parquet": [3],
        "table/*/*.jsonl": [2],
        "gone": None,
    }
    variables = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_REGION": "us-east-1"}
    variables |= {"AWS_EC2_METADATA_DISABLED": "true"}
    urls = json.dumps([f"s3://bucket/{place}" for place in places])
    command = [*ISOLATED, sys.executable, __file__]
    printed = subprocess.check_output(
        command, input=urls, cwd=tmp_path, env=os.environ | variables, text=True, timeout=200
    )
    for days, result in zip(places.values(), json.loads(printed).values(), strict=True):
        if days:
            assert result["day"] == list(map(str, days)), result
            assert result["score"] == pytest.approx(line.predict({"x": days})["score"].to_pylist())
        else:
            assert result.startswith("No such file: s3://bucket/gone")


if __name__ == "__main__":
    read_through_the_store()
