package devicetest

import "github.com/sluice-engine/sluice/devices"

// Sort returns a name for the kind of a result, for a test to compare:
//
//	"pass", "filter", "delay"
//	"outage"               Cancel(err)
//	"outage, unanswered"   Cancel(Unanswered(err))
//	"refusal"              Fail(Permanent(err))
//	"doubtful"             Fail(Doubtful(err))
//	"doubtful, transient"  Fail(Doubtful(Transient(err)))
//	"unanswered"           Fail(Unanswered(err))
//	"transient"            Fail(Transient(err))
//	"fail"                 Fail(err)
func Sort(r devices.Result) string {
	switch {
	case r.Outcome == devices.Cancelled && r.Unanswered:
		return "outage, unanswered"
	case r.Outcome == devices.Cancelled:
		return "outage"
	case r.Permanent:
		return "refusal"
	case r.Unanswered:
		return "unanswered"
	case r.Doubtful && r.Transient:
		return "doubtful, transient"
	case r.Doubtful:
		return "doubtful"
	case r.Transient:
		return "transient"
	}
	return string(r.Outcome)
}
