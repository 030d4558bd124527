package sqs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// fetch triggers an sqs-receive that emits into c, and checks its outcome.
func (c *channel) fetch(timeout time.Duration, want devices.Outcome, trigger, settings string, args ...any) devices.Result {
	c.t.Helper()
	f := open(c.t, ReceiveKind(), func(error) {}, settings, args...).(*fetcher)
	ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
	defer cancel()
	result := f.Expand(ctx, devices.NewMessage([]byte(trigger)), c.emit)
	if result.Outcome != want {
		c.t.Fatalf("the result is %+v, want %s", result, want)
	}
	return result
}

func TestReceiveKeepsTheContract(t *testing.T) {
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "", numbered("m", 100)...)
	devicetest.CheckExpander(t, ReceiveKind(), "limit: 1\nqueue: "+url)
}

func TestReceiveStoresAndDeletesEachReceiveBeforeTheNext(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.OneOfAGroup)
	name, url := s.Queue(t, true, nil)
	s.Send(t, url, "g", numbered("m", 25)...)
	p := sqsproxy.Start(t, s, nil)
	c := &channel{t: t}
	c.fetch(time.Minute, devices.Passed, "", "queue: %s\nendpoint: %s\nlimit: 13", url, p.URL)
	var calls []string
	for _, call := range p.Calls("") {
		calls = append(calls, fmt.Sprint(call.Action[:1], call.Input.MaxNumberOfMessages+len(call.Input.Entries)))
	}
	if strings.Join(calls, " ") != "R10 D10 R3 D3" || s.Depth(t, url) != 12 || p.Calls("")[0].Input.VisibilityTimeout != 90 {
		t.Errorf("the calls were %v, the first with %+v, and left %d", calls, p.Calls("")[0].Input, s.Depth(t, url))
	}

	c.fetch(time.Minute, devices.Passed, name, "queue: '{{ . }}'\nendpoint: %s", s.URL)
	if !slices.Equal(c.bodies(), numbered("m", 25)) || s.Depth(t, url) != 0 {
		t.Errorf("stored %v, and left %d", c.bodies(), s.Depth(t, url))
	}
	if m := c.emits()[0]; m.Key != "g" || m.Meta["sqs_sequence_number"].Data == "" || m.Meta["sqs_dedup_id"].Data == "" {
		t.Errorf("the key is %q, and the metadata %v", m.Key, m.Meta)
	}
}

func TestReceivePassesAtItsTimeOutAndDeletesWhatIsStored(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.Start(t, sqstest.OneOfAGroup, sqstest.ReordersAfterExpiry)
	_, url := s.Queue(t, true, nil)
	s.Send(t, url, "g", "stored", "stuck", "behind")
	c := &channel{t: t, verdict: func(ctx context.Context, m *devices.Message) devices.Verdict {
		if string(m.Body()) == "stuck" {
			return blockedUntil(nil)(ctx, m)
		}
		return devices.Verdict{}
	}}
	c.fetch(2*time.Second, devices.Passed, "", "queue: %s", url)
	if left := peek(t, s, url); len(left) != 2 || *left[0].Body != "stuck" || s.Depth(t, url) != 2 {
		t.Errorf("%d messages are visible, of %d", len(left), s.Depth(t, url))
	}
}

func TestReceiveTriesARefusedMessageOnce(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "", numbered("m", 12)...)
	c := &channel{t: t, verdict: func(_ context.Context, m *devices.Message) devices.Verdict {
		if string(m.Body()) == "m001" {
			return devices.Verdict{Err: devices.Permanent(errors.New("it failed"))}
		}
		return devices.Verdict{}
	}}
	c.fetch(time.Minute, devices.Passed, "", "queue: %s\nfailure_visibility: 0s", url)
	if left := peek(t, s, url); len(c.emits()) != 12 || len(left) != 1 || s.Depth(t, url) != 1 {
		t.Errorf("%d emits, and %d messages are visible, of %d", len(c.emits()), len(left), s.Depth(t, url))
	}
}

func TestReceiveFaults(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "", numbered("m", 30)...)
	c := &channel{t: t}
	c.fetch(time.Minute, devices.Cancelled, "", "queue: absent\nendpoint: %s", s.URL)
	c.fetch(time.Minute, devices.Failed, "absent", "queue: '{{ . }}'\nendpoint: %s", s.URL)
	c.fetch(time.Minute, devices.Passed, "", "queue: absent\nendpoint: %s\npass_errors: true", s.URL)
	if emits := c.emits(); len(emits) != 1 || emits[0].Meta["sqs_error"].Data == "" {
		t.Fatalf("stored %v", c.bodies())
	}

	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		return x.Number > 1 && sqsproxy.Refusing(http.StatusServiceUnavailable, "ServiceUnavailable")(x)
	}})
	c.fetch(time.Minute, devices.Passed, "", "queue: %s\nendpoint: %s\nlimit: 15", url, p.URL)
	c.fetch(time.Minute, devices.Cancelled, "", "queue: %s\nendpoint: %s\npass_errors: true", url, p.URL)

	p = sqsproxy.Start(t, s, sqsproxy.Interceptors{"DeleteMessageBatch": sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")})
	wantText(t, c.fetch(time.Minute, devices.Cancelled, "", "queue: %s\nendpoint: %s", url, p.URL).Reason, "sqs:DeleteMessage")
	if n := len(p.Calls("ReceiveMessage")); n != 1 {
		t.Errorf("%d receives, though the first was not deleted", n)
	}
}

func TestReceiveConfirmsThatTheQueueIsEmpty(t *testing.T) {
	t.Parallel()
	for name, mayReadDepth := range map[string]bool{"by its depth": true, "by receiving again": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sqstest.Start(t)
			_, url := s.Queue(t, false, nil)
			s.Send(t, url, "", numbered("m", 25)...)
			p := sqsproxy.Start(t, s, sqsproxy.Interceptors{
				"GetQueueAttributes": func(x *sqsproxy.Request) bool {
					return !mayReadDepth && sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")(x)
				},
				"ReceiveMessage": func(x *sqsproxy.Request) bool {
					// The second and third replies are empty although the queue is not.
					// After the fifth the queue is really empty, and answering here saves
					// the wait.
					empty := x.Number == 2 || x.Number == 3 || x.Number > 5
					if empty {
						x.Answer(http.StatusOK, struct{}{})
					}
					return empty
				},
			})
			c := &channel{t: t}
			c.fetch(time.Minute, devices.Passed, "", "queue: %s\nendpoint: %s", url, p.URL)
			want := map[bool]int{true: 6, false: 8}[mayReadDepth]
			if stored, receives := len(c.bodies()), len(p.Calls("ReceiveMessage")); stored != 25 || receives != want {
				t.Errorf("stored %d messages in %d receives, want 25 in %d", stored, receives, want)
			}
		})
	}
}
