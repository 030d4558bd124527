package sqs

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

	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/problem"
)

const queuePattern = "/sqs/{channel}/{device}/{name}"

// A listPage lists the queues that one device can reach.
type listPage struct {
	// Devices are all SQS devices, and Via is the chosen one, each as channel/device.
	Devices             []string
	Via, Prefix, Cursor string
	sqsadmin.QueuePage
	// Failure is why there is no list.
	Failure string
}

// showList shows an error from SQS within the page, so that the reader can choose another device.
func (s *Server) showList(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.As(r.Context()).Noting(nil).Channels(r.Context())
	if err != nil {
		return err
	}
	query := r.URL.Query()
	p := listPage{
		Devices: Devices(s.As(r.Context()).Inspector, channels...),
		Prefix:  strings.TrimSpace(query.Get("prefix")),
		Cursor:  query.Get("cursor"),
	}
	if len(p.Devices) == 0 {
		return s.Render(w, r, http.StatusOK, "sqs", p)
	}
	p.Via = cmp.Or(query.Get("via"), p.Devices[0])
	channel, device, _ := strings.Cut(p.Via, "/")
	p.QueuePage, err = withBrowser(r.Context(), s, channel, device, func(b browser) (sqsadmin.QueuePage, error) {
		return b.list(r.Context(), sqsadmin.Listing{Prefix: p.Prefix, Cursor: p.Cursor})
	})
	if failure, ok := errors.AsType[apitype.Problem](err); ok {
		p.Failure = failure.Detail
	} else if err != nil {
		return err
	}
	return s.Render(w, r, http.StatusOK, "sqs", p)
}

// TakesDeadLetters reports whether a listed queue sends its dead letters to the named one.
func (p listPage) TakesDeadLetters(name string) bool {
	return slices.ContainsFunc(p.Queues, func(q sqsadmin.QueueInfo) bool {
		return q.Details != nil && q.RedrivePolicy != nil && q.RedrivePolicy.Queue == name
	})
}

// A QueuePage is the data of the page "sqs-queue", which shows one SQS queue.
type QueuePage struct {
	Via string
	sqsadmin.QueueInfo
	Moves []sqsadmin.Move
	// Failure is why the redrives are not known.
	Failure string
}

func (s *Server) showQueue(w http.ResponseWriter, r *http.Request) error {
	p, err := ofBrowser(s, func(r *http.Request, b browser) (p QueuePage, err error) {
		if p.QueueInfo, err = getQueue(r, b); err != nil || !p.Redrivable() {
			return p, err
		}
		list, err := getRedrives(r, b)
		p.Moves = list.Redrives
		if err != nil {
			p.Failure = b.redactor.String(err.Error())
		}
		return p, nil
	})(r)
	if err != nil {
		return err
	}
	p.Via = chi.URLParam(r, "channel") + "/" + chi.URLParam(r, "device")
	return s.Render(w, r, http.StatusOK, "sqs-queue", p)
}

// Redrivable reports whether the queue receives dead letters. It is also true if SQS did not say.
func (p QueuePage) Redrivable() bool {
	return p.DeadLetterSources == nil || len(p.DeadLetterSources) > 0
}

// RedriveActive reports whether a redrive is in progress.
func (p QueuePage) RedriveActive() bool { return slices.ContainsFunc(p.Moves, sqsadmin.Move.Active) }

// Seconds formats one of the queue's durations.
func (QueuePage) Seconds(n int) string {
	return units.FormatDuration(time.Duration(n) * time.Second)
}

func submitRedrive(r *http.Request, b browser, form url.Values) (string, error) {
	rate, err := strconv.Atoi(cmp.Or(strings.TrimSpace(form.Get("rate")), "0"))
	if err != nil {
		return "", problem.Invalid("the rate is a whole number of messages a second, not %.64q", form.Get("rate"))
	}
	next := strings.TrimSuffix(r.URL.Path, "/redrive")
	q, err := b.Show(r.Context(), b.queue)
	if err != nil {
		return next, err
	}
	if q.Depth.Visible == 0 {
		return "", problem.New(http.StatusConflict, "the queue has no visible messages now, so no redrive was started")
	}
	_, err = postRedrive(r, b, sqsadmin.Redrive{To: strings.TrimSpace(form.Get("to")), Rate: rate})
	return next, err
}
