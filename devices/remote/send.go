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
	_, err := s.post(ctx, nil)
	return err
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
func (s sender) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := slices.Repeat([]devices.Result{devices.Cancel(errBehind)}, len(messages))
	waiting := encode(messages, results)
	for most, stopped := wire.MaxMessages, (stops{}); len(waiting) > 0; {
		some := waiting[:fit(waiting, most)]
		answers, err := s.post(ctx, some)
		refusal, _ := errors.AsType[statusError](err)
		switch {
		case err == nil:
			err = s.settle(some, answers, stopped)
		case refusal.status == http.StatusRequestEntityTooLarge && len(some) > 1:
			most = len(some) / 2 // a proxy may take less than Sluice does
			continue
		case refusal.status == http.StatusRequestEntityTooLarge:
			stopped.stop(some[0], devices.Fail(devices.Permanent(err)))
			err = nil
		default:
			some = nil
		}
		waiting = slices.DeleteFunc(waiting[len(some):], func(e entry) bool { return stopped[e.Key] })
		if err != nil {
			for _, e := range waiting {
				*e.result = devices.CancelUntil(err, refusal.retryAt)
			}
			break
		}
	}
	return results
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
