"""Small folders in the format of the 2012 PhysioNet challenge."""

import shutil

OUTCOMES_HEADER = "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death"
DESCRIPTORS = {"Age": 54, "Gender": 0, "Height": 170.2, "ICUType": 3, "Weight": 81.5}


def record(number, *rows, days=5, died=0, survival=-1, saps=14, sofa=6, **descriptors):
    """A stay's number, its file and its row of outcomes."""
    opening = [f"00:00,{name},{value}" for name, value in {"RecordID": number, **DESCRIPTORS, **descriptors}.items()]
    text = "\n".join(["Time,Parameter,Value", *opening, *rows, ""])
    return number, text, f"{number},{saps},{sofa},{days},{survival},{died}"


def write_challenge(folder, packed="gztar", **sets):
    """Write each set, such as `a=[record(1)]`, in one of shutil's archive formats, or unpacked for None."""
    for letter, records in sets.items():
        unpacked = folder / f"set-{letter}"
        unpacked.mkdir(parents=True)
        for number, text, _ in records:
            (unpacked / f"{number}.txt").write_text(text)
        rows = [OUTCOMES_HEADER, *(outcome for *_, outcome in records), ""]
        (folder / f"Outcomes-{letter}.txt").write_text("\n".join(rows))
        if packed:
            shutil.make_archive(unpacked, packed, folder, unpacked.name)
            shutil.rmtree(unpacked)
    return folder
