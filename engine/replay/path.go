package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// A visit is a device's last step for a message.
type visit struct {
	record.Step
	// failures are the earlier attempts since the last requeue that failed with an HTTP reply, which can be
	// replayed.
	failures []record.Step
}

func failed(s record.Step) bool { return s.Outcome == string(devices.Failed) }

// A path is how a message went through a stage, as recorded or as rehearsed. It leaves out outages, and the
// steps that a requeue has replaced.
type path struct {
	visits         []visit
	state          record.State
	device, reason string
	// received and final are the bodies at the start and at the end. If only the first part of final was stored,
	// fullSize is its whole size.
	received, final []byte
	fullSize        int
	// version is the channel's version at the last attempt.
	version string
	// splitBy names the device before the first queue that made this message as a part of another, if one did.
	splitBy string
}

// addVisits fills in the visits from the history of a message in a queue.
func (p *path) addVisits(steps []record.Step) {
	requeued := false
	setBack := false
	latest := map[string]record.Step{}
	for _, step := range steps {
		if step.Device == "" {
			requeued = requeued || step.Outcome == string(record.Requeue)
			continue
		}
		if step.Kind == record.SetBack {
			setBack = true // it was sent as a probe, so the steps that it repeats replace the earlier ones
			continue
		}
		if i := p.indexOf(step.Device); setBack && i >= 0 {
			p.visits = p.visits[:i]
		}
		setBack = false
		// A message that another has overtaken is errored for the device's last reply, without a call.
		if last := latest[step.Device]; step.Kind == record.Overtaken && step.Reason == last.Reason {
			step.Exchange = last.Exchange
			step.Target = last.Target
		}
		latest[step.Device] = step
		next := visit{Step: step}
		p.version = cmp.Or(step.Version, p.version)
		if n := len(p.visits) - 1; n >= 0 && p.visits[n].Device == step.Device {
			if last := p.visits[n]; !requeued {
				next.failures = last.failures
				if failed(last.Step) && last.Exchange.ReplyStatus() != 0 {
					next.failures = append(next.failures, last.Step)
				}
				next.Rewrote = next.Rewrote || last.Rewrote
			}
			p.visits = p.visits[:n]
		} else if requeued {
			p.visits = nil
		}
		p.visits = append(p.visits, next)
		requeued = false
	}
}

// indexOf returns the index of a device's visit, or -1.
func (p *path) indexOf(device string) int {
	return slices.IndexFunc(p.visits, func(v visit) bool { return v.Device == device })
}

// bodyAt returns the body that reached a visit. It is known only if it is the path's received or final body.
func (p *path) bodyAt(i int) (body []byte, known bool) {
	rewrote := func(v visit) bool { return v.Rewrote }
	if !slices.ContainsFunc(p.visits[:i], rewrote) {
		return p.received, true
	}
	return p.final, p.fullSize == 0 && !slices.ContainsFunc(p.visits[i:], rewrote)
}

// A route is where a message was handed over to.
type route struct {
	queues []string
	parts  int
}

func (p *path) route() route {
	if len(p.visits) == 0 || p.state != record.Processed {
		return route{}
	}
	last := p.visits[len(p.visits)-1]
	return route{queues: last.Next, parts: last.Parts}
}

func (r route) equal(other route) bool {
	return slices.Equal(r.queues, other.queues) && r.parts == other.parts
}

// String describes the route, with the number of parts.
func (r route) String() string {
	if r.queues == nil {
		return "no other queue"
	}
	text := strings.Join(r.queues, ", ")
	if r.parts > 0 {
		text += fmt.Sprintf(" in %d parts", r.parts)
	}
	return text
}

// summary leaves out the number of parts, so that similar messages share a group in the report.
func (r route) summary() string {
	if r.parts > 0 {
		return route{queues: r.queues}.String() + " in parts"
	}
	return r.String()
}

// outcome describes how the message ended.
func (p *path) outcome() string {
	if p.state == record.Processed {
		return string(p.state)
	}
	return string(p.state) + " at " + p.device
}

// attempt returns the step of an attempt, counted from 0. Beyond the recorded attempts it returns the last
// step.
func (v visit) attempt(n int) record.Step {
	if n < len(v.failures) {
		return v.failures[n]
	}
	return v.Step
}

// reply returns the recorded reply to an attempt, in the form that a rehearsal needs.
func (v visit) reply(n int) devices.StandIn {
	step := v.attempt(n)
	x := step.Exchange
	status := x.ReplyStatus()
	switch {
	case status != 0:
		return devices.StandIn{Status: status, Body: []byte(x.Reply), Headers: x.ReplyHeaders}
	case failed(step):
		return devices.StandIn{Refusal: step.Reason}
	case x == nil || x.Cut:
		return devices.StandIn{}
	case x.Protocol == devices.SQL && x.Code == 0: // the statement found no row
		return devices.StandIn{Body: []byte("[]")}
	default:
		return devices.StandIn{Body: []byte(x.Reply)}
	}
}

// bodyDigest is empty unless the device sent a body that it built itself.
func (v visit) bodyDigest() string {
	if v.Exchange == nil {
		return ""
	}
	return v.Exchange.BodyDigest
}
