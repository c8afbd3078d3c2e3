"""Add up the JUnit reports of CTest, GoogleTest and pytest in one folder. Exits 1 unless tests ran and none failed."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def failures_in(report: Path) -> list[str]:
    return [
        f"{case.get('classname')}.{case.get('name')}"
        for case in ElementTree.parse(report).iter("testcase")
        if case.find("failure") is not None or case.find("error") is not None
    ]


def unexplained_programs(ctest_report: Path) -> list[str]:
    """The test programs that failed with no failed test to show for it, as one that crashes does."""
    programs = []
    for case in ElementTree.parse(ctest_report).iter("testcase"):
        own_report = ctest_report.with_name(f"{case.get('name')}_tests.xml")
        if case.get("status") != "run" and not (own_report.exists() and failures_in(own_report)):
            programs.append(own_report.stem)
    return programs


def main(folder: Path) -> int:
    total, failed, skipped = 0, [], Counter[str]()
    for report in sorted(folder.glob("*.xml")):
        if report.name == "ctest.xml":
            crashed = unexplained_programs(report)
            failed += crashed
            total += len(crashed)
            continue
        failed += failures_in(report)
        tree = ElementTree.parse(report)
        total += len(list(tree.iter("testcase")))
        # GoogleTest puts the file and line before the reason.
        skipped.update((skip.get("message") or "no reason given").splitlines()[-1] for skip in tree.iter("skipped"))

    print()
    for reason, count in skipped.most_common():
        print(f"skipped {count}: {reason}")
    for name in failed:
        print(f"failed: {name}")
    passed = total - len(failed) - skipped.total()
    print(f"{passed} passed, {len(failed)} failed, {skipped.total()} skipped")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
