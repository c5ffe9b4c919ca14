import socket

import numpy as np
import pytest

from academy.backends.channel import Channel
from academy.problems.base import Buffer


@pytest.fixture
def pair():
    left, right = socket.socketpair()
    receiver = Channel(right)
    yield left, receiver
    left.close()
    receiver.close()


def test_arrays_scalars_and_buffers_survive(pair):
    connection, receiver = pair
    columns = np.arange(6, dtype=np.float16).reshape(2, 3).T
    poison = np.array([0x7FC0DEAD], np.uint32).view(np.float32)
    Channel(connection).send({"a": [Buffer(columns), np.int32(7)], "b": Buffer(poison, "out")})
    message = receiver.receive()
    assert np.array_equal(message["a"][0].data, columns)
    assert message["a"][0].data.dtype == np.float16
    assert type(message["a"][1]) is np.int32
    assert message["a"][1] == 7
    assert (message["b"].role, message["b"].data.tobytes()) == ("out", poison.tobytes())


@pytest.mark.parametrize("sent", [b"", b'{"x": 1', b'{"$array": "int32", "shape": [2]}\n1234'])
def test_a_message_cut_short_is_the_end(pair, sent):
    connection, receiver = pair
    connection.sendall(sent)
    connection.close()
    with pytest.raises(EOFError):
        receiver.receive()


def test_python_objects_are_refused(pair):
    connection, receiver = pair
    connection.sendall(b'{"$array": "object", "shape": [1]}\n12345678')
    with pytest.raises(TypeError):
        receiver.receive()
