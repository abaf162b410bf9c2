"""Every kernel goes through the product's own compiler, and comes out as good machine code."""

import re
from dataclasses import replace

import cuda_report
import ptx
import pytest
from benchbook.kernels.cuda.catalogue import catalogue, product
from benchbook.kernels.cuda.compiler import Compiled, assemble, compile_kernel
from benchbook.kernels.cuda.operands import VECTOR
from benchbook.kernels.cuda.tiles import LARGE
from cuda_report import CAPABILITIES, Loop, compile_all, disassemble, hot_loop, resources
from interpreted_driver import DEVICE
from ptx.parser import parse
from ptx.testing import require_package, snippet

KERNELS = catalogue()
OLDEST = CAPABILITIES[0]
# The local and spilled bytes that Pascal's assembler needs for the two widest tiles. No other target has any.
PASCAL_SPILLS = {product(form, LARGE, VECTOR): (8, 16) for form in ("nt", "convdx")}
REGISTER_FILE = 65536  # on a multiprocessor
LEAST_FFMA_SHARE = {
    **dict.fromkeys(("nn", "nt", "tn", "tt"), 0.85),
    **dict.fromkeys(("conv", "convdx", "convdw"), 0.75),
}

every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
every_target = pytest.mark.parametrize("capability", CAPABILITIES, ids=lambda pair: f"sm_{pair[0]}{pair[1]}")


@pytest.fixture(scope="module")
def compiled(compiler):
    return compile_all(KERNELS)


def test_no_two_kernels_share_a_name_and_so_a_cache_entry():
    assert len({kernel.name for kernel in KERNELS}) == len(KERNELS)


@every_target
@every_kernel
def test_a_kernel_stays_in_registers_and_in_float32(compiled, kernel, capability):
    used = resources(compiled[kernel, capability])
    local, spilled = PASCAL_SPILLS.get(kernel, (0, 0)) if capability < (7, 0) else (0, 0)
    assert used.local_bytes <= local and used.spill_bytes <= spilled and not used.float64
    assert used.registers * kernel.threads * kernel.resident <= REGISTER_FILE


@every_kernel
def test_the_interpreter_knows_a_kernel_and_its_verdict_holds_for_every_target(compiled, kernel):
    """Tests interpret the PTX for sm_90 and for the last target. Any other must have that of sm_90."""
    for each in (compiled[kernel, capability] for capability in CAPABILITIES):
        assert ptx.load(each.ptx, each.entry).directives["maxntid"][0] == kernel.threads
    for capability in CAPABILITIES[:-1]:
        assert _statements(compiled[kernel, capability]) == _statements(compiled[kernel, DEVICE.capability])


def test_a_fresh_compilation_agrees_with_the_cache(compiled, monkeypatch, tmp_path):
    """Also makes this Python and NumPy compile something, even if others have filled the cache."""
    monkeypatch.setenv("BENCHBOOK_CACHE", str(tmp_path))
    for kernel in {kernel.module: kernel for kernel in KERNELS}.values():
        assert _statements(compile_kernel(kernel, OLDEST)) == _statements(compiled[kernel, OLDEST])


def _statements(compiled):
    """With mangled names numbered, since they depend on what the process had compiled before."""
    numbers = {}
    return [
        re.sub(r"_Z\w+", lambda name: f"name{numbers.setdefault(name[0], len(numbers))}", statement.text)
        for statement in parse(compiled.ptx)[compiled.entry].statements
    ]


@every_target
@pytest.mark.parametrize("form", LEAST_FFMA_SHARE)
def test_the_hot_loop_is_mostly_fused_multiply_adds(compiled, form, capability):
    cuda_report.require_disassembler(capability)
    loop = hot_loop(disassemble(compiled[product(form, LARGE, VECTOR), capability].cubin))
    assert loop.ffma % (LARGE.rows * LARGE.columns * LARGE.depth) == 0, "this is not the loop over slabs"
    assert loop.share >= LEAST_FFMA_SHARE[form]


def test_a_spill_is_seen(compiler):
    starved = replace(product("nn", LARGE, VECTOR), resident=4 * LARGE.resident)
    assert resources(compile_kernel(starved, OLDEST)).spill_bytes > 0


def assembled(body):
    return resources(assemble(snippet(body), (7, 5)))


def test_local_memory_is_seen(compiler):
    body = """.local .align 4 .b8 items[256]; mov.u64 %w0, items; mad.wide.u32 %w1, %a, 4, %w0;
    st.local.u32 [%w1], %b; mad.wide.u32 %w1, %c, 4, %w0; ld.local.u32 %r, [%w1];"""
    assert assembled(body).local_bytes == 256


def test_float64_is_seen(compiler):
    assert assembled("cvt.f64.f32 %w0, %a; mul.f64 %w0, %w0, %w0; cvt.rn.f32.f64 %r, %w0;").float64


def test_a_report_without_the_figures_does_not_pass():
    with pytest.raises(ValueError, match="unknown form"):
        resources(Compiled("kernel", "", b"", ""))


def test_the_hot_loop_counts_its_detours_and_nothing_outside_it():
    sass = """
        /*0000*/      FFMA R0, R1, R2, R0 ;
.L_x_0:
        /*0010*/      FFMA R0, R1, R2, R0 ;
        /*0020*/  @P0 BRA `(.L_x_0) ;
.L_x_1:
        /*0030*/      FFMA R0, R1, R2, R0 ;
        /*0040*/ @!P1 BRA `(.L_x_3) ;
.L_x_2:
        /*0050*/  @P2 FFMA R3, R1, R2, R3 ;
        /*0060*/  @P0 BRA `(.L_x_1) ;
        /*0070*/      FFMA R0, R1, R2, R0 ;
        /*0080*/      EXIT ;
.L_x_3:
        /*0090*/      LDG.E R1, [R4.64] ;
        /*00a0*/      BRA `(.L_x_2) ;
"""
    assert hot_loop(sass) == Loop(ffma=2, instructions=6)


def test_the_report_has_a_row_for_each_target(compiler, monkeypatch, capsys):
    require_package(cuda_report.DISASSEMBLER)
    kernel = product("nn", LARGE, VECTOR)
    monkeypatch.setattr(cuda_report, "catalogue", lambda: [kernel])
    cuda_report.main()
    rows = re.findall(rf"^{kernel.name} +sm_(\d+)(\d) (.*)", capsys.readouterr().out, re.M)
    assert [((int(major), int(minor)), "%" in rest) for major, minor, rest in rows] == [
        (each, each >= cuda_report.OLDEST_DISASSEMBLED) for each in CAPABILITIES
    ]
