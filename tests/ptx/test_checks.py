"""The checks whose faults plain numba.cuda cannot express, planted in a few lines of PTX."""

import numpy as np
import ptx
import pytest
from interpreted_driver import InterpretedDriver
from ptx.testing import evaluate, snippet

LANE = np.arange(64, dtype=np.uint32)
COPY = "cp.async.ca.shared.global [%s], [%row], 4; cp.async.commit_group;"
SECOND_COPY = "cp.async.ca.shared.global [%s+4], [%row+4], 4; cp.async.commit_group;"
READ = "ld.shared.u32 %r, [%s];"
NEIGHBOUR = "xor.b32 %u0, %t, 1; mov.u32 %u1, tile; mad.lo.u32 %u1, %u0, 16, %u1; ld.shared.u32 %r, [%u1];"
HALF = "setp.lt.u32 %p, %t, 32; @%p mov.u32 %u0, 4;"  # leaves %u0 unwritten in the second warp


def run(body):
    return evaluate(InterpretedDriver(), body, LANE, target=80)


@pytest.mark.parametrize(
    ("template", "right", "wrong", "fault", "message"),
    [
        ("ld.global.v2.u32 {%r, %a}, [%row+?];", "8", "4", ptx.Misaligned, "8-byte access at byte 4"),
        ("ld.global.u32 %r, [%row+?];", "4", "2", ptx.Misaligned, "4-byte access at byte 2"),
        (f"st.shared.v2.u32 [%s+?], {{%a, %b}}; {READ}", "0", "4", ptx.Misaligned, "byte 4 of shared tile"),
        (
            ".shared .align ? .b8 few[1024]; mov.u32 %s, few; mad.lo.u32 %s, %t, 16, %s;"
            f"st.shared.v4.u32 [%s], {{%a, %b, %c, %d}}; {READ}",
            "16",
            "4",
            ptx.Misaligned,
            "declared with .align 4",
        ),
        ("mov.u64 %w0, ?; ld.global.u32 %r, [%w0];", "%x", "0", ptx.OutOfBounds, "0x0 is in no allocation"),
        (
            "cvta.shared.u64 %w0, tile; st.shared.u32 [%s], %a; bar.sync 0; ld?.u32 %r, [%w0];",
            "",
            ".global",
            ptx.OutOfBounds,
            "in no allocation",
        ),
        (f"st.shared.u? [%s], %a; {READ}", "32", "16", ptx.Uninitialised, "byte 2 of shared tile"),
        (f"{COPY} ? {READ}", "cp.async.wait_all;", "bar.sync 0;", ptx.Uninitialised, "not written yet"),
        (
            f"{COPY} {SECOND_COPY} cp.async.wait_group ?; {READ}",
            "1",
            "2",
            ptx.Uninitialised,
            "not written yet",
        ),
        (
            f"{COPY} bar.sync 0; cp.async.wait_group 0; ? {NEIGHBOUR}",
            "bar.sync 0;",
            "",
            ptx.Race,
            "shared tile",
        ),
        ("st.global.u32 [%row], %b; ld.global?.u32 %r, [%row];", "", ".nc", ptx.Race, "read-only cache"),
        (
            "bar.sync 0; cvt.u64.u32 %w0, %t; add.u64 %w0, %w0, %x; st.global.u8 [%w0], %a; ?"
            "ld.global.u32 %r, [%x];",
            "bar.sync 0;",
            "",
            ptx.Race,
            "reads byte 0 of global .* writes at .*st.global.u8",
        ),
        (f"{HALF} selp.u32 %r, ?, %p;", "%u0, %a", "%a, %u0", ptx.Uninitialised, r"thread \(32, 0, 0\).*%r"),
        (
            f"{HALF} setp.eq.u32 %q, %u0, 4; ?.pred %q, %q, %p; mov.u32 %r, 1; @%q mov.u32 %r, 2;",
            "and",
            "or",
            ptx.Uninitialised,
            "uses %q",
        ),
        (
            f"{HALF} mad.wide.u32 %w0, %u0, 4, %x; mov.u32 %r, 1; ? ld.global.u32 %r, [%w0];",
            "@%p",
            "",
            ptx.Uninitialised,
            "uses %w0",
        ),
        ("shfl.sync.idx.b32 %r, %a, 0, 31, ?;", "-1", "0xFFFF", ptx.Divergence, "not in its own member mask"),
        ("mov.u32 %r, 1; setp.eq.u32 %p, %t, ?; @%p trap;", "64", "9", ptx.Trap, r"thread \(9, 0, 0\)"),
    ],
)
def test_a_planted_fault_is_found(template, right, wrong, fault, message):
    assert len(run(template.replace("?", right))) == len(LANE)
    with pytest.raises(fault, match=message):
        run(template.replace("?", wrong))


def test_threads_may_not_wait_at_different_barriers():
    with pytest.raises(ptx.Divergence, match="only 32 of"):
        run("mov.u32 %r, 1; setp.lt.u32 %p, %t, 32; @%p bra LOW; bar.sync 0; bra END; LOW: bar.sync 0; END:")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("tanh.approx.f32 %r, %a;", "unknown opcode tanh"),
        ("membar.gl;", "unknown opcode membar"),
        ("add.rz.f32 %r, %a, %b;", "unknown modifier .rz"),
        ("add.sat.s32 %r, %a, %b;", "unknown modifier .sat"),
        ("atom.acquire.global.add.u32 %r, [%x], 1;", "unknown modifier .acquire"),
        ("prmt.b32.f4e %r, %a, %b, %c;", "unknown modifier .f4e"),
        ("add.f16 %h0, %h0, %h1;", "expected one of"),
        ("bar.sync 1, 64;", "only barrier 0"),
        ("mov.u32 %r, %clock;", "unknown uint32 operand %clock"),
        ("add.u64 %w0, %a, 1;", "%a is used as uint64"),
        ("max.f32 %r, %a, %b, %c;", "expected 3 operands"),
    ],
)
def test_unknown_ptx_is_refused_even_where_it_never_runs(statement, message):
    with pytest.raises(ptx.Unsupported, match=rf"kernel snippet, PTX line \d+ `.*`: {message}"):
        ptx.load(snippet(f"ret; {statement}"))


def launch(body="mov.u32 %r, 1;", directives="", grid=(1,), block=(32,), extra=(), **options):
    memory = ptx.GlobalMemory()
    x, y = memory.allocate(16 * 1024), memory.allocate(4 * 1024)
    memory.write(x, np.zeros(4 * 1024, np.uint32))
    kernel = ptx.load(snippet(body, directives))
    ptx.launch(kernel, memory, grid, block, [np.uint64(x), np.uint64(y), *extra], **options)
    return memory.read(y, block[0], np.uint32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": (1100,)}, "block.x must be from 1 to 1024"),
        ({"block": (32, 33)}, "at most 1024 threads"),
        ({"block": (1, 1, 65)}, "block.z must be from 1 to 64"),
        ({"block": (129,), "directives": ".maxntid 128, 1, 1"}, "at most 128 threads"),
        ({"block": (32,), "directives": ".reqntid 64"}, r"must be \(64, 1, 1\)"),
        ({"grid": (0,)}, "grid.x must be from 1"),
        ({"grid": (2**31,)}, "grid.x must be from 1"),
        ({"grid": (1, 65536)}, "grid.y must be from 1 to 65535"),
        ({"shared_bytes": 47 * 1024 + 1}, "49153 bytes of shared memory"),
        ({"body": ".shared .b8 huge[49000]; mov.u32 %r, huge;", "shared_limit": 2**17}, "static shared"),
        ({"extra": [np.int32(1)]}, r"the arguments have \[8, 8, 4\] bytes"),
    ],
)
def test_a_launch_beyond_the_limits_is_refused(options, message):
    with pytest.raises(ptx.BadLaunch, match=message):
        launch(**options)


def test_a_launch_at_the_limits_runs():
    assert launch(block=(1024,), shared_bytes=47 * 1024).tolist() == [1] * 1024


def test_three_dimensions_a_partial_warp_and_a_struct_parameter():
    coordinates = ["%tid.x", "%tid.y", "%tid.z", "%ctaid.x", "%ctaid.y", "%ctaid.z"]
    extents = ["%ntid.x", "%ntid.y", "%ntid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"]
    numbering = "".join(
        f"mov.u32 %a, {extent}; mov.u32 %b, {coordinate}; mad.lo.u32 %i, %i, %a, %b;"
        for coordinate, extent in reversed(list(zip(coordinates, extents, strict=True)))
    )
    kernel = ptx.load(f"""
        .address_size 64
        .entry numbers(.param .align 8 .b8 both[16]) {{
            .reg .b32 %a, %b, %i; .reg .b64 %y;
            mov.u32 %i, 0; {numbering}
            ld.param.u64 %y, [both+8]; ld.param.v2.u32 {{%a, %b}}, [both];
            mad.wide.u32 %y, %i, 4, %y; mad.lo.u32 %i, %i, %a, %b; bar.sync 0; st.global.u32 [%y], %i;
        }}""")
    memory, count = ptx.GlobalMemory(), 30 * 9 * 8 * 7
    y = memory.allocate(4 * count)
    ptx.launch(
        kernel,
        memory,
        (9, 8, 7),
        (5, 3, 2),
        [np.array([10, 3], np.uint32).tobytes() + np.uint64(y).tobytes()],
    )
    np.testing.assert_array_equal(memory.read(y, count, np.uint32), 10 * np.arange(count) + 3)
