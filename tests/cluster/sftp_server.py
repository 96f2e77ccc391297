"""An SFTP server over one folder, run by path with the folder, host, port, user and password."""

import functools
import os
import socket
import sys
import threading

import paramiko
from paramiko import SFTP_OK, SFTPAttributes, SFTPServer

ROOT, HOST, PORT, USER, PASSWORD = sys.argv[1:]


def on_disk(method):
    @functools.wraps(method)
    def call(self, path, *arguments):
        try:
            return method(self, ROOT + path, *arguments)
        except OSError as error:
            return SFTPServer.convert_errno(error.errno)

    return call


class Login(paramiko.ServerInterface):
    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if (username, password) == (USER, PASSWORD) else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class Files(paramiko.SFTPServerInterface):
    stat = on_disk(lambda _, path: SFTPAttributes.from_stat(os.stat(path)))
    lstat = on_disk(lambda _, path: SFTPAttributes.from_stat(os.lstat(path)))
    canonicalize = on_disk(lambda _, path: os.path.realpath(path).removeprefix(ROOT) or "/")
    mkdir = on_disk(lambda _, path, attributes: os.mkdir(path) or SFTP_OK)
    rmdir = on_disk(lambda _, path: os.rmdir(path) or SFTP_OK)
    remove = on_disk(lambda _, path: os.remove(path) or SFTP_OK)
    posix_rename = on_disk(lambda _, path, to: os.replace(path, ROOT + to) or SFTP_OK)

    @on_disk
    def list_folder(self, path):
        return [SFTPAttributes.from_stat(os.lstat(f"{path}/{name}"), name) for name in os.listdir(path)]

    @on_disk
    def open(self, path, flags, attributes):
        handle = paramiko.SFTPHandle(flags)
        handle.readfile = handle.writefile = open(path, "wb" if flags & os.O_WRONLY else "rb")  # noqa: SIM115
        return handle


key = paramiko.ECDSAKey.generate()
with socket.create_server((HOST, int(PORT))) as listener:
    while True:
        connection, _ = listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = paramiko.Transport(connection)
        transport.add_server_key(key)
        transport.set_subsystem_handler("sftp", SFTPServer, Files)
        transport.start_server(threading.Event(), Login())
