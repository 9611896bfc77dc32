"""The frames that the host and the helper exchange. Each is a header and a payload, on a numbered channel.

The host numbers its channels below `FIRST_CONNECTION`, and the helper from there up. A command takes three
in a row, for its standard input, output and error. A sender may have `WINDOW` bytes of `DATA` unread on a
channel, so one stalled stream holds up no other.
"""

import struct

HEADER = struct.Struct("!BII")  # Kind, channel and the payload's length.
NUMBER = struct.Struct("!I")

DATA = 1
CREDIT = 2  # So many bytes have been read.
END = 3  # The sender has no more data.
CLOSE = 4  # The sender has no more data, and takes no more.

# From the host. The payload is a marshalled value.
CALL = 5
SPAWN = 6

# From the helper.
REPLY = 7  # A part of a call's answer.
DONE = 8
FAILED = 9
EXITED = 10
CONNECTED = 11  # A client reached this loopback port; 0 is the proxy's.
ALIVE = 12

WINDOW = 512 * 1024
LARGEST_PAYLOAD = 256 * 1024
FIRST_CONNECTION = 2**31
MOST_CONNECTIONS = 200  # Under the proxy's own limit, which also counts those that are closing.
TURNED_AWAY = 2**16  # In place of the port of a connection that found no room, and is closed already.
MISSING = 2**32 - 1  # In place of the length of a file that can't be read.

SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
