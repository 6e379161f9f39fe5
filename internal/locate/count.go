package locate

import "stride/internal/flow"

// A flow whose count of small probes has lost more than badShare is bad. Between that and what a scan
// tolerates it is suspected, and so neither blames nor clears anything. Without that gap, the flows over a
// cable at the limit would fall on both sides of it, and the lucky ones would clear the cable.
const badShare = 0.005

func isCount(trials []Trial) bool { return len(trials) > 0 && trials[0].Count }

// judgeCount says how sure the loss in a count of small probes is.
func judgeCount(loss flow.Loss) certainty {
	switch {
	case !isLossy(loss):
		return absent
	case loss.Share() <= badShare || loss.Resends < resendsToRepeat:
		return suspected
	case loss.Resends < resendsToConfirm:
		return repeated
	}
	return confirmed
}

// CountIsSound reports whether a count of small probes gives no ground for suspicion.
func CountIsSound(loss flow.Loss) bool { return judgeCount(loss) == absent }

// CountIsBad reports whether a count of small probes calls for a cause.
func CountIsBad(loss flow.Loss) bool { return judgeCount(loss) >= repeated }
