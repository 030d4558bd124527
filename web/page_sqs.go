package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/internal/units"
)

const sqsQueuePattern = "/sqs/{channel}/{device}/{name}"

// An sqsPage lists the queues that one device can reach.
type sqsPage struct {
	// Ways are all the SQS devices, and Via the chosen one, as channel/device.
	Ways                []string
	Via, Prefix, Cursor string
	sqs.QueuePage
	// Trouble is why there is no list.
	Trouble string
}

// showSQS shows SQS's trouble within the page, where another device can be chosen.
func (s *Server) showSQS(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.engine.Channels(r.Context())
	if err != nil {
		return err
	}
	query := r.URL.Query()
	p := sqsPage{Ways: s.sqsDevices(channels...), Prefix: strings.TrimSpace(query.Get("prefix")), Cursor: query.Get("cursor")}
	if len(p.Ways) == 0 {
		return s.render(w, r, http.StatusOK, "sqs", p)
	}
	p.Via = cmp.Or(query.Get("via"), p.Ways[0])
	channel, device, _ := strings.Cut(p.Via, "/")
	p.QueuePage, err = throughDevice(s, channel, device, func(b browsing) (sqs.QueuePage, error) {
		return b.list(r.Context(), sqs.Listing{Prefix: p.Prefix, Cursor: p.Cursor})
	})
	if trouble, ok := errors.AsType[problem](err); ok {
		p.Trouble = trouble.Detail
	} else if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "sqs", p)
}

// TakesDeadLetters reports whether a listed queue sends its dead letters to the named one.
func (p sqsPage) TakesDeadLetters(name string) bool {
	return slices.ContainsFunc(p.Queues, func(q sqs.QueueInfo) bool {
		return q.Details != nil && q.RedrivePolicy != nil && q.RedrivePolicy.Queue == name
	})
}

type sqsQueuePage struct {
	Via string
	sqs.QueueInfo
	Moves []sqs.Move
	// Trouble is why the redrives are not known.
	Trouble string
}

func (s *Server) showSQSQueue(w http.ResponseWriter, r *http.Request) error {
	p, err := ofSQS(s, func(r *http.Request, b browsing) (p sqsQueuePage, err error) {
		if p.QueueInfo, err = getSQSQueue(r, b); err != nil || !p.Redrivable() {
			return p, err
		}
		list, err := getSQSRedrives(r, b)
		if p.Moves = list.Redrives; err != nil {
			p.Trouble = b.redactor.String(err.Error())
		}
		return p, nil
	})(r)
	if err != nil {
		return err
	}
	p.Via = chi.URLParam(r, "channel") + "/" + chi.URLParam(r, "device")
	return s.render(w, r, http.StatusOK, "sqs-queue", p)
}

// Redrivable reports whether the queue takes dead letters, or may, as SQS would not say.
func (p sqsQueuePage) Redrivable() bool {
	return p.DeadLetterSources == nil || len(p.DeadLetterSources) > 0
}

func (p sqsQueuePage) Moving() bool { return slices.ContainsFunc(p.Moves, sqs.Move.Active) }

func (sqsQueuePage) Seconds(n int) string {
	return units.FormatDuration(time.Duration(n) * time.Second)
}

// submitRedrive leads to the redrive under way, if there is one, so that a form sent twice acts once.
func submitRedrive(r *http.Request, b browsing, form url.Values) (string, error) {
	rate, err := strconv.Atoi(cmp.Or(strings.TrimSpace(form.Get("rate")), "0"))
	if err != nil {
		return "", invalid("the rate is a whole number of messages a second, not %.64q", form.Get("rate"))
	}
	next := strings.TrimSuffix(r.URL.Path, "/redrive")
	q, err := b.Show(r.Context(), b.queue)
	if err != nil || q.Depth.Visible == 0 {
		return next, err
	}
	if _, err = postSQSRedrive(r, b, sqs.Redrive{To: strings.TrimSpace(form.Get("to")), Rate: rate}); errors.Is(err, sqs.ErrBusy) {
		err = nil
	}
	return next, err
}
