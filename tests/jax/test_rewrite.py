"""The HLO rewriting alone, on modules that XLA itself parses, serializes and prints."""

import re
import unittest
from unittest import mock

import jax
import numpy as np
from jaxlib import _hlo, xla_client

import convoke
import convoke.jax
from convoke.jax._groups import device_groups
from convoke.jax._protobuf import Message
from convoke.jax._rewrite import is_collective, rewrite
from convoke.jax._schema import Computation, Module

COMBINERS = """
HloModule test
add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
twice { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, a) }
less { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] subtract(a, b) }
"""
GLOBAL = "channel_id=1, use_global_device_ids=true, to_apply=add"


def serialize(body, devices=((7, 2048),), computations=""):
    text = f"{COMBINERS} {computations} ENTRY main {{ x = f32[2,2]{{1,0}} parameter(0) \n {body} }}"
    module = Message(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
    if devices:
        assignment = xla_client.DeviceAssignment.create(np.array(devices))
        module.set(Module.DEVICE_ASSIGNMENT, [assignment.serialize()])
    return bytes(module)


def rewritten(body, **options):
    module = rewrite(serialize(body, **options))
    return _hlo.HloModule.from_serialized_hlo_module_proto(module).to_string()


def groups_of(instruction, assignment):
    entry = Message(serialize(f"y = {instruction}")).messages(Module.COMPUTATIONS)[-1]
    (collective,) = filter(is_collective, entry.messages(Computation.INSTRUCTIONS))
    return device_groups(collective, np.array(assignment))


class Protobuf(unittest.TestCase):
    def test_every_wire_type_passes_through(self):
        data = bytes.fromhex("089601 110102030405060708 1a026869 2501020304 a80600")
        self.assertEqual(bytes(Message(data)), data)
        self.assertEqual((Message(data).integer(1), Message(data).text(3)), (150, "hi"))

    def test_integers_may_be_packed_or_not(self):
        self.assertEqual(Message(bytes.fromhex("0a03038e02 0805")).integers(1), [3, 270, 5])
        numbers = [0, 127, 128, 2**32 + 5, 2**63]
        self.assertEqual(Message(bytes(Message.of({93: numbers}))).integers(93), numbers)


class Groups(unittest.TestCase):
    def test_every_encoding(self):
        cases = {
            "{{0,3,1},{2},{7,6,5,4}}": "031 2 7654",
            "[2,4]<=[8]": "0123 4567",
            "[4,2]<=[2,4]T(1,0)": "04 15 26 37",
            "[2,4]<=[2,2,2]T(2,0,1)": "0246 1357",
            "mesh['a'=2,'b'=4] {'b'}": "0123 4567",
            "mesh['a'=2,'b'=4] {'a'}": "04 15 26 37",
            "mesh['a'=2,'b'=4] {'b','a'}": "04152637",
            "mesh['a'=2,'b'=1,'c'=4] {'b','c'}": "0123 4567",
            "mesh['a'=2,'b'=2,'c'=2] {'c','a'}": "0415 2637",
            "mesh['a'=8] {'a':(2)2}": "02 13 46 57",
            "mesh['a'=8] {'a':(4)2,'a':(1)2}": "0415 2637",
            "mesh['a'=2,'b'=4] {'a','b':(1)2}": "0246 1357",
            "mesh['a'=2,'b'=4], device_ids=(7,6,5,4,0,1,2,3) {'a'}": "70 61 52 43",
            "mesh['a'=2,'b'=4], device_ids=([4,2]T(1,0)) {'b'}": "0246 1357",
        }
        for encoding, expected in cases.items():
            with self.subTest(encoding):
                instruction = f"f32[2,2] all-reduce(x), replica_groups={encoding}, {GLOBAL}"
                groups = groups_of(instruction, [range(8)])
                self.assertEqual(groups, [list(map(int, group)) for group in expected.split()])

    def test_every_meaning_of_an_id(self):
        reduce = "f32[2,2] all-reduce(x), to_apply=add, replica_groups="
        permute = "f32[2,2] collective-permute(x), source_target_pairs={{1,0}}"
        cases = {
            reduce + "{}": [[10, 20], [11, 21], [12, 22]],
            reduce + "{{1,0}}, channel_id=1": [[20, 21, 22, 10, 11, 12]],
            reduce + "{{5,0}}, channel_id=1, use_global_device_ids=true": [[22, 10]],
            permute: [[20, 10], [21, 11], [22, 12]],
            permute + ", channel_id=1": [[11, 10], [21, 20]],
        }
        for instruction, expected in cases.items():
            with self.subTest(instruction):
                self.assertEqual(groups_of(instruction, [[10, 11, 12], [20, 21, 22]]), expected)


class Rewriting(unittest.TestCase):
    SUM = f"f32[2,2]{{1,0}} all-reduce(x), replica_groups={{{{1,0}}}}, {GLOBAL}"

    def test_other_programs_are_left_alone(self):
        self.assertIsNone(rewrite(serialize("y = f32[2,2] negate(x)")))
        self.assertIsNone(rewrite(serialize(f"y = {self.SUM}", devices=[[0]])))

    def test_a_call_names_real_devices(self):
        text = rewritten(f"y = {self.SUM}")
        self.assertNotIn(" all-reduce(", text)
        self.assertIn("op = 1 : i32, devices = array<i32: 2048, 7>", text)

    def test_each_call_takes_the_turn_of_the_one_before(self):
        text = rewritten(
            f"a = {self.SUM} \n b = (f32[2,2], f32[2,2]) all-to-all(x, x), channel_id=2 \n"
            f" c = {self.SUM} \n t = (f32[2,2], (f32[2,2], f32[2,2]), f32[2,2]) tuple(a, b, c)"
        )
        operands = re.findall(r"custom-call\((.*?)\)", re.sub(r"\.\d+", "", text))
        self.assertEqual(operands, ["%x", "%x, %x, %convoke.a.result1", "%x, %convoke.b.result2"])

    def test_each_computation_is_a_chain(self):
        inner = f"inner {{ p = f32[2,2] parameter(0) \n q = {self.SUM.replace('(x)', '(p)')} }}"
        body = f"y = {self.SUM} \n z = f32[2,2] call(y), to_apply=inner"
        self.assertEqual(
            re.findall(r"chain = (\d)", rewritten(body, computations=inner)), ["1", "0"]
        )

    def test_what_cannot_be_translated_is_named(self):
        cases = {
            "y = f32[2,2] all-reduce(x), to_apply=less": "all-reduce 'y': it reduces only by",
            "y = f32[2,2] all-reduce(x), to_apply=twice": "it reduces only by",
            "y = f32[2,2] collective-broadcast(x), replica_groups={{0,1}}": "broadcast 'y'",
            "y = f32[2,4]{1,0} all-gather(x), dimensions={1}": "not contiguous",
            "y = f32[2,2] all-to-all(x), dimensions={0}": "one operand for each device",
            "n = f4e2m1fn[2,2]{1,0:E(4)} convert(x) \n"
            " y = f4e2m1fn[4,2]{1,0:E(4)} all-gather(n), dimensions={0}": "smaller than a byte",
        }
        for body, message in cases.items():
            with self.subTest(body), self.assertRaisesRegex(NotImplementedError, message):
                rewrite(serialize(body))
        with self.assertRaisesRegex(NotImplementedError, "no devices"):
            rewrite(serialize(f"y = {self.SUM}", devices=None))


class Misuse(unittest.TestCase):
    def test_other_versions_are_refused(self):
        for version in "0.9.2", "0.10.1", "0.13.0.dev20270101", "1.0.0":
            with (
                mock.patch.object(jax, "__version__", version),
                self.assertRaisesRegex(convoke.UnsupportedError, f"0.10.2 to 0.12, .* {version}"),
            ):
                convoke.jax.initialize()

    def test_the_order_of_calls_is_explained(self):
        with self.assertRaisesRegex(convoke.InvalidArgumentError, "jax.distributed.initialize"):
            convoke.jax.initialize()
        with self.assertRaisesRegex(convoke.InvalidArgumentError, "convoke.jax.initialize"):
            convoke.jax.counters()


if __name__ == "__main__":
    unittest.main()
