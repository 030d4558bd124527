package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
)

var errEarlierNotStored = errors.New("an earlier message of its key was not stored")

// A sender is a remote-send device.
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

// Probe implements [devices.Prober]. It sends a request with no messages, which
// tests the address, the certificate and the token.
func (s sender) Probe(ctx context.Context) error {
	if _, err := s.post(ctx, nil); err != nil {
		return err
	}
	return nil
}

// Process implements [devices.Processor].
func (s sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	return s.ProcessBatch(ctx, []*devices.Message{m})[0]
}

// An entry is a message to send, with its encoded head and a pointer to its
// result.
type entry struct {
	*devices.Message
	head   []byte
	result *devices.Result
}

func (e entry) size() int { return len(e.head) + len(e.Body()) }

// stoppedKeys has the keys whose later messages must not be sent.
type stoppedKeys map[string]bool

// stop sets an entry's result, and stops its key if it has one.
func (s stoppedKeys) stop(e entry, result devices.Result) {
	*e.result = result
	if e.Key != "" {
		s[e.Key] = true
	}
}

// ProcessBatch implements [devices.BatchProcessor]. It makes one request at a
// time, so the messages arrive in order.
//
// A request may fail because of one message in it, so a message is failed only
// if it was sent alone. After a failure, the next request has one message, and
// each later one has twice as many.
func (s sender) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := slices.Repeat([]devices.Result{devices.Cancel(errEarlierNotStored)}, len(messages))
	waiting := encode(messages, results)
	stopped := stoppedKeys{}
	size := remotewire.MaxMessages    // the most messages in the next request
	largest := remotewire.MaxMessages // the limit to which size may grow
	if slices.ContainsFunc(waiting, func(e entry) bool { return e.Unanswered }) {
		size = 1
	}
	for len(waiting) > 0 {
		chunk := waiting[:requestSize(waiting, size)]
		answers, failure := s.post(ctx, chunk)
		if failure != nil {
			s.recordFailure(chunk, failure)
		}
		// rest is set if the remaining messages are not to be sent. It is then
		// their result.
		var rest devices.Result
		switch {
		case failure == nil:
			if err := s.applyAnswers(chunk, answers, stopped); err != nil {
				rest = devices.Cancel(err)
			}
			size = min(2*size, largest)
		case failure.result.Outcome == devices.Cancelled, failure.result.Unanswered && len(chunk) > 1:
			rest = devices.CancelUntil(failure, failure.result.Until)
			sent := rest
			sent.Unanswered = failure.result.Unanswered
			setResults(chunk, sent)
		case len(chunk) == 1:
			rest = s.failAlone(ctx, chunk[0], failure, stopped)
		case failure.status == http.StatusRequestEntityTooLarge:
			largest = len(chunk) / 2 // a proxy may have a lower limit than Sluice
			size = largest
			continue
		default:
			size = 1
			continue
		}
		waiting = slices.DeleteFunc(waiting[len(chunk):], func(e entry) bool { return stopped[e.Key] })
		if rest.Outcome != "" {
			setResults(waiting, rest)
			break
		}
	}
	return results
}

// recordFailure records a failed request in the history of each of its messages.
func (s sender) recordFailure(entries []entry, failure *requestError) {
	exchange := devices.Exchange{Request: "POST " + s.url}
	if failure.status != 0 {
		exchange.Status = httpcall.StatusLine(failure.status)
	}
	for _, e := range entries {
		e.Record(exchange)
	}
}

func setResults(entries []entry, result devices.Result) {
	for _, e := range entries {
		*e.result = result
	}
}

// failAlone sets the result of a message that was sent alone and failed. It
// returns the result for the remaining messages, or the zero Result if they can
// be sent.
func (s sender) failAlone(ctx context.Context, e entry, failure *requestError, stopped stoppedKeys) (rest devices.Result) {
	result := failure.result
	if result.Doubtful {
		stopped.stop(e, result)
		return devices.Postpone() // the engine decides which message tests the partner next
	}
	isOutage := failure.status == http.StatusConflict && e.Unanswered
	if !isOutage {
		isOutage = s.refusesEveryRequest(ctx, failure.status)
	}
	if isOutage {
		result = devices.Cancel(failure)
		rest = result
	}
	stopped.stop(e, result)
	return rest
}

// refusesEveryRequest sends a request with no messages, and reports whether it
// gets the same status. That happens with a wrong address.
func (s sender) refusesEveryRequest(ctx context.Context, status int) bool {
	_, failure := s.post(ctx, nil)
	return failure != nil && failure.status == status
}

// encode returns the messages that can be sent, and fails those that cannot.
func encode(messages []*devices.Message, results []devices.Result) (entries []entry) {
	stopped := stoppedKeys{}
	for i, m := range messages {
		if stopped[m.Key] {
			continue
		}
		head, err := remotewire.Head(m)
		e := entry{m, head, &results[i]}
		if err != nil {
			cause := fmt.Errorf("the message cannot be sent: %w", err)
			stopped.stop(e, devices.Fail(devices.Permanent(cause)))
			continue
		}
		entries = append(entries, e)
	}
	return entries
}

// requestSize returns how many of the entries go in the next request. A large
// entry goes alone.
func requestSize(entries []entry, limit int) int {
	n := 1
	size := entries[0].size()
	for ; n < min(limit, len(entries)); n++ {
		size += entries[n].size()
		if size > int(remotewire.MaxBytes) {
			break
		}
	}
	return n
}

// applyAnswers sets each entry's result. It returns an error if the other
// Sluice cannot take more messages now.
func (s sender) applyAnswers(entries []entry, answers []remotewire.Result, stopped stoppedKeys) (deferredErr error) {
	for i, e := range entries {
		answer := answers[i]
		switch {
		case stopped[e.Key]:
		case answer.Status == remotewire.Stored || answer.Status == remotewire.Duplicate:
			e.Record(devices.Exchange{Request: "POST " + s.url, Status: string(answer.Status) + " as message " + httpcall.Excerpt(answer.ID)})
			*e.result = devices.Pass()
		case answer.Status == remotewire.Refused:
			e.Record(devices.Exchange{Request: "POST " + s.url, Status: string(answer.Status)})
			stopped.stop(e, devices.Fail(devices.Permanent(fmt.Errorf("%s refused the message: %s", s.host, httpcall.Excerpt(answer.Reason)))))
		default:
			e.Record(devices.Exchange{Request: "POST " + s.url, Status: httpcall.Excerpt(string(answer.Status))})
			deferredErr = fmt.Errorf("%s cannot take the message now: %s", s.host, httpcall.Excerpt(answer.Reason))
			stopped.stop(e, devices.Cancel(deferredErr))
		}
	}
	return deferredErr
}
