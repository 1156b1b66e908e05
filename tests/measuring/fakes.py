RAILS = """\
   3V3_SYS_A current(1)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
   3V3_SYS_V volt(9)=3.30000000V
  VDD_CORE_V volt(15)=0.85000000V
     EXT5V_V volt(24)=5.10000000V
"""


def fake_vcgencmd(folder):
    """Returns the watts that a sensor should make of it."""
    program = folder / "vcgencmd"
    program.write_text(f"#!/bin/sh\n[ $1 = pmic_read_adc ] && echo '{RAILS}'\n")
    program.chmod(0o755)
    return 1.1451 * (0.1 * 3.3 + 2 * 0.85) + 0.5879
