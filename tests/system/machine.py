"""Runs Cordon over an /etc that the test planted, so that none of this machine's settings count."""

import shutil


class Machine:
    def __init__(self, box):
        self.box = box
        self.etc = box.top / "etc"
        who = box.account
        box.write(self.etc / "passwd", f"{who.name}:x:{who.uid}:{who.gid}::{box.home}:/bin/sh\n")
        shutil.copy("/etc/ld.so.cache", self.etc)

    def organisation(self, text):
        return self.box.write(self.etc / "cordon/policy.yaml", text)

    def user(self, text):
        return self.box.write(self.box.home / ".config/cordon/policy.yaml", text)

    def cordon(self, *args, **options):
        inside = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", self.etc, "/etc"]
        return self.box.call([*inside, self.box.program, *args], **options)

    def explain(self, *args, **options):
        """For each key, its values and where each came from."""
        keys = {}
        for row in self.cordon("policy", "explain", "--json", *args, **options).json_lines():
            keys.setdefault(row["key"], {})[row["value"]] = row["origin"]
        return keys

    def refusal(self, *args, **options):
        return self.cordon("policy", "explain", *args, status=125, **options).err
