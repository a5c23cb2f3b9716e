"""The system under test: it words a reply from a parcel's record, and has a few gaps."""


def reply(case):
    match case["status"]:
        case "shipped":
            return f"Parcel {case['parcel']} is on its way and arrives on {case['day']}."
        case "held":
            return f"Parcel {case['parcel']} is held at customs. We expect to deliver it on {case['day']}."
        case "delivered":
            return f"Parcel {case['parcel']} was delivered on {case['day']}."
    return f"We are looking into parcel {case['parcel']}."
