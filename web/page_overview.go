package web

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/engine"
)

type overviewPage struct {
	// Channels has the most troubled first.
	Channels []engine.ChannelStatus
	Troubled int
}

func (s *Server) showOverview(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.engine.Channels(r.Context())
	if err != nil {
		return err
	}
	page := overviewPage{Channels: channels}
	slices.SortStableFunc(channels, func(a, b engine.ChannelStatus) int { return cmp.Compare(troubleOf(b), troubleOf(a)) })
	for _, c := range channels {
		if troubleOf(c) > untroubled {
			page.Troubled++
		}
	}
	return s.render(w, r, http.StatusOK, "overview", page)
}

// A trouble is how badly a channel needs an operator. It has few steps, so
// that the channels keep their places while their counts change.
type trouble int

const (
	untroubled trouble = iota
	hasErrors
	standing
	faulty
)

// stands reports whether a queue has a reason to wait other than the delays that its messages asked for.
func stands(q *engine.QueueStatus) bool {
	return q.WaitingReason != "" && (q.Counts.Queued > 0 || q.Pause != nil || q.Disabled)
}

func troubleOf(c engine.ChannelStatus) trouble {
	worst := untroubled
	for _, d := range c.Devices {
		switch {
		case d.Fault != nil:
			return faulty
		case d.Queue == nil:
		case stands(d.Queue) || d.Queue.Full:
			worst = standing
		case d.Queue.Counts.Errored > 0:
			worst = max(worst, hasErrors)
		}
	}
	return worst
}
