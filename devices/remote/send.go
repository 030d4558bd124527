package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/remote/wire"
	"github.com/sluice-engine/sluice/internal/httpcall"
)

var errBehind = errors.New("an earlier message of its key was not stored")

type sender struct{ *client }

func open(c Config, env devices.Env) (devices.Processor, error) {
	transport, err := httpcall.NewReloadingTransport(c.TLS, env.Log)
	if err != nil {
		return nil, err
	}
	client, err := newClient(c, transport)
	return sender{client}, err
}

// KeepsKeyOrder marks the sender as a [devices.KeyKeeper].
func (sender) KeepsKeyOrder() {}

// Probe sends a request with no message, which tries the address, the certificate and the token.
func (s sender) Probe(ctx context.Context) error {
	if _, err := s.post(ctx, nil); err != nil {
		return err
	}
	return nil
}

func (s sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	return s.ProcessBatch(ctx, []*devices.Message{m})[0]
}

// An entry is a message on its way, and the place for its result.
type entry struct {
	*devices.Message
	head   []byte
	result *devices.Result
}

func (e entry) size() int { return len(e.head) + len(e.Body()) }

// stops is the keys whose later messages must stay undone.
type stops map[string]bool

func (s stops) stop(e entry, result devices.Result) { *e.result, s[e.Key] = result, e.Key != "" }

// ProcessBatch makes one request at a time, so the messages arrive in order.
//
// A request may fail because of one message in it, so only a message that was sent
// alone is ever failed. After a failure the requests start at one message, and double.
func (s sender) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := slices.Repeat([]devices.Result{devices.Cancel(errBehind)}, len(messages))
	waiting := encode(messages, results)
	stopped := stops{}
	size, largest := wire.MaxMessages, wire.MaxMessages
	if slices.ContainsFunc(waiting, func(e entry) bool { return e.Unanswered }) {
		size = 1
	}
	for len(waiting) > 0 {
		some := waiting[:fit(waiting, size)]
		answers, failure := s.post(ctx, some)
		// rest is the result of the messages after these, if they are not to be sent.
		var rest devices.Result
		switch {
		case failure == nil:
			if err := s.settle(some, answers, stopped); err != nil {
				rest = devices.Cancel(err)
			}
			size = min(2*size, largest)
		case failure.result.Outcome == devices.Cancelled, failure.result.Unanswered && len(some) > 1:
			rest = devices.CancelUntil(failure, failure.result.Until)
			sent := rest
			sent.Unanswered = failure.result.Unanswered
			give(some, sent)
		case len(some) == 1:
			rest = s.failAlone(ctx, some[0], failure, stopped)
		case failure.status == http.StatusRequestEntityTooLarge:
			largest = len(some) / 2 // a proxy may take less than Sluice does
			size = largest
			continue
		default:
			size = 1
			continue
		}
		waiting = slices.DeleteFunc(waiting[len(some):], func(e entry) bool { return stopped[e.Key] })
		if rest.Outcome != "" {
			give(waiting, rest)
			break
		}
	}
	return results
}

func give(entries []entry, result devices.Result) {
	for _, e := range entries {
		*e.result = result
	}
}

// failAlone gives its result to a message that was sent alone. It returns that of the later ones, or none if they can be sent.
func (s sender) failAlone(ctx context.Context, e entry, failure *requestError, stopped stops) (rest devices.Result) {
	result := failure.result
	switch {
	case result.Doubtful:
		rest = devices.Postpone() // the engine decides which message tests the partner next
	case failure.status == http.StatusConflict && e.Unanswered, s.refusesEveryRequest(ctx, failure.status):
		result = devices.Cancel(failure)
		rest = result
	}
	stopped.stop(e, result)
	return rest
}

// refusesEveryRequest reports whether a request with no message gets the same status, as from a wrong address.
func (s sender) refusesEveryRequest(ctx context.Context, status int) bool {
	_, failure := s.post(ctx, nil)
	return failure != nil && failure.status == status
}

// encode returns the messages that can be sent, and fails those that cannot.
func encode(messages []*devices.Message, results []devices.Result) (entries []entry) {
	stopped := stops{}
	for i, m := range messages {
		if stopped[m.Key] {
			continue
		}
		head, err := wire.Head(m)
		if e := (entry{m, head, &results[i]}); err != nil {
			stopped.stop(e, devices.Fail(devices.Permanent(fmt.Errorf("the message cannot be sent: %w", err))))
		} else {
			entries = append(entries, e)
		}
	}
	return entries
}

// fit returns how many of the entries go in the next request. A large one goes alone.
func fit(entries []entry, most int) int {
	n, size := 1, entries[0].size()
	for ; n < min(most, len(entries)); n++ {
		if size += entries[n].size(); size > int(wire.MaxBytes) {
			break
		}
	}
	return n
}

// settle gives each entry its result. It returns an error if the other side can take no more for now.
func (s sender) settle(entries []entry, answers []wire.Result, stopped stops) (notNow error) {
	for i, e := range entries {
		answer := answers[i]
		switch {
		case stopped[e.Key]:
		case answer.Status == wire.Stored || answer.Status == wire.Duplicate:
			e.Record(devices.Exchange{Request: "POST " + s.url, Status: string(answer.Status) + " as message " + httpcall.Excerpt(answer.ID)})
			*e.result = devices.Pass()
		case answer.Status == wire.Refused:
			stopped.stop(e, devices.Fail(devices.Permanent(fmt.Errorf("%s refused the message: %s", s.host, httpcall.Excerpt(answer.Reason)))))
		default:
			notNow = fmt.Errorf("%s cannot take the message now: %s", s.host, httpcall.Excerpt(answer.Reason))
			stopped.stop(e, devices.Cancel(notNow))
		}
	}
	return notNow
}
