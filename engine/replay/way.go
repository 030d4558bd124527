package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// A visit is a device's last word on a message.
type visit struct {
	record.Step
	// failures are the tries before it, since the last requeue, that failed with a reply that can stand in.
	failures []record.Step
}

func failed(s record.Step) bool { return s.Outcome == string(devices.Failed) }

// A way is how a message went through a stage, as recorded or as rehearsed.
// Outages, and whatever a requeue has replaced, are no part of it.
type way struct {
	visits         []visit
	state          repository.State
	device, reason string
	// received and final are the bodies at its ends. Where final is only a start, fullSize is the size of the whole.
	received, final []byte
	fullSize        int
	// version is that of the channel at the last try.
	version string
}

// follow fills in the visits from the history of a message in a queue.
func (w *way) follow(queue string, steps []record.Step) {
	requeued, setBack := false, false
	latest := map[string]record.Step{}
	for _, step := range steps {
		if step.Device == "" {
			requeued = requeued || step.Outcome == string(repository.Requeue)
			continue
		}
		if step.Device == queue && step.Outcome == string(devices.Cancelled) {
			setBack = true // it was tried ahead of its turn, and what it repeats counts anew
			continue
		}
		if i := w.at(step.Device); setBack && i >= 0 {
			w.visits = w.visits[:i]
		}
		setBack = false
		// A message that another has overtaken is errored for the device's last reply, without a call.
		if last := latest[step.Device]; failed(step) && step.Exchange == nil && step.Reason == last.Reason {
			step.Exchange = last.Exchange
		}
		latest[step.Device] = step
		next := visit{Step: step}
		w.version = cmp.Or(step.Version, w.version)
		if n := len(w.visits) - 1; n >= 0 && w.visits[n].Device == step.Device {
			if last := w.visits[n]; !requeued {
				if next.failures = last.failures; failed(last.Step) && last.Exchange.HTTPStatus() != 0 {
					next.failures = append(next.failures, last.Step)
				}
				next.Rewrote = next.Rewrote || last.Rewrote
			}
			w.visits = w.visits[:n]
		} else if requeued {
			w.visits = nil
		}
		w.visits, requeued = append(w.visits, next), false
	}
}

// at returns the place of a device's visit, or -1.
func (w *way) at(device string) int {
	return slices.IndexFunc(w.visits, func(v visit) bool { return v.Device == device })
}

// reached returns the body that came to a visit, if that is one of the two at the way's ends.
func (w *way) reached(i int) (body []byte, known bool) {
	rewrote := func(v visit) bool { return v.Rewrote }
	if !slices.ContainsFunc(w.visits[:i], rewrote) {
		return w.received, true
	}
	return w.final, w.fullSize == 0 && !slices.ContainsFunc(w.visits[i:], rewrote)
}

// route words where the message was handed over to.
func (w *way) route() string {
	if n := len(w.visits) - 1; n >= 0 && w.state == repository.Processed {
		if to, ok := strings.CutPrefix(w.visits[n].Reason, "handed over to "); ok {
			return to
		}
	}
	return "no other queue"
}

// outcome words how the message ended.
func (w *way) outcome() string {
	if w.state == repository.Processed {
		return string(w.state)
	}
	return string(w.state) + " at " + w.device
}

// try returns the step of a try, counted from 0. Tries past the recorded ones get the last.
func (v visit) try(n int) record.Step {
	if n < len(v.failures) {
		return v.failures[n]
	}
	return v.Step
}

// reply returns what stands in for a try.
func (v visit) reply(try int) devices.StandIn {
	step := v.try(try)
	switch status, x := step.Exchange.HTTPStatus(), step.Exchange; {
	case status != 0:
		return devices.StandIn{Status: status, Body: []byte(x.Reply), Headers: x.ReplyHeaders}
	case failed(step):
		return devices.StandIn{Refusal: step.Reason}
	case x == nil || x.Cut:
		return devices.StandIn{}
	case strings.HasSuffix(x.Status, " 0"): // a statement that met no row
		return devices.StandIn{Body: []byte("[]")}
	default:
		return devices.StandIn{Body: []byte(x.Reply)}
	}
}

// bodyDigest is empty unless the device sent a body of its own making.
func (v visit) bodyDigest() string {
	if v.Exchange == nil {
		return ""
	}
	return v.Exchange.BodyDigest
}

// request returns the recorded line of what was asked, or of the file that was written.
// Whether it went in a batch makes no difference.
func (v visit) request() string {
	if v.Exchange == nil {
		for _, line := range v.Log {
			if strings.HasPrefix(line.Text, "written to ") {
				return line.Text
			}
		}
		return ""
	}
	return strings.Replace(v.Exchange.Request, "SendMessageBatch ", "SendMessage ", 1)
}
