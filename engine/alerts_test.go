package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

// A hook is a webhook that keeps the notices that it accepts.
type hook struct {
	url  string
	down atomic.Bool

	mu      sync.Mutex
	notices []alert.Notice
}

func newHook(t *testing.T) *hook {
	h := new(hook)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n alert.Notice
		if h.down.Load() || json.NewDecoder(r.Body).Decode(&n) != nil || r.Header.Get("Idempotency-Key") != n.ID {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.notices = append(h.notices, n)
	}))
	t.Cleanup(server.Close)
	h.url = server.URL + "/hush-hush"
	return h
}

// await waits until the hook has had exactly these notices, each a name and "opened" or a reason, in order for each name.
func (h *hook) await(t *testing.T, want ...string) (notices []alert.Notice) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		notices = slices.SortedStableFunc(slices.Values(h.notices), func(a, b alert.Notice) int { return strings.Compare(a.Name, b.Name) })
		var got []string
		for _, n := range notices {
			if n.Event == alert.Opened {
				n.Reason = "opened"
			}
			got = append(got, n.Name+" "+string(n.Reason))
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the webhook got %q, want %q", got, want)
		}
		return nil
	})
	return notices
}

func quickAlerts(notify ...config.Destination) alert.Options {
	return alert.Options{Every: 20 * time.Millisecond, Notify: notify}
}

func awaitOwner(t *testing.T, q *operate.Queue) (owner string) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		status, err := q.Status(t.Context())
		if err == nil {
			owner = status.Owner
			if owner == "" {
				err = errors.New("the queue has no owner")
			}
		}
		return err
	})
	return owner
}

func TestAnOutageOpensAndClearsOneAlertAcrossAChangeOfOwner(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	good, bad, mails := newHook(t), newHook(t), smtptest.Start(t, smtptest.Options{})
	bad.down.Store(true)
	var recovered atomic.Bool
	var attempts atomic.Int64
	s := enginetest.Setup{
		Options: engine.Options{Node: "a"}, Alerts: quickAlerts(),
		Kinds: []devices.Kind{enginetest.Script(func(context.Context, *devices.Message) devices.Result {
			attempts.Add(1)
			if recovered.Load() {
				return devices.Pass()
			}
			return devices.Result{Outcome: devices.Cancelled, Reason: "cannot send the-body"}
		}).Kind("partner")},
		Channels: []string{"name: ops\ndevices: [{name: inbox, type: queue}]", fmt.Sprintf(`
name: c
devices:
- name: q
  type: queue
  alerts: [{when: unhealthy_device, clear_after: 1500ms}]
  notify: [{webhook: %q}, {webhook: %q}, {email: ops@example.com}, {queue: ops/inbox}]
- {name: erp, type: partner}`, bad.url, good.url)},
	}
	s.Options.SMTP = mails.SMTP()
	owner := enginetest.Start(t, s)
	s.URL = owner.Setup.URL
	s.Options.Node = "b"
	other := enginetest.Start(t, s)
	enginetest.Enqueue(t, other.MustQueue(t, "c", "q"), "", "the-body")
	good.await(t, "unhealthy_device opened")

	enginetest.Eventually(t, func() error {
		stuck, err := other.StuckNotices(t.Context())
		if len(stuck) != 1 || stuck[0].Destination != "webhook" || !strings.Contains(stuck[0].Failure, "503") ||
			stuck[0].Attempts < 3 || attempts.Load() < 3 {
			return fmt.Errorf("after %d attempts these are stuck: %+v, %w", attempts.Load(), stuck, err)
		}
		return nil
	})
	conn, err := pgx.Connect(t.Context(), s.URL)
	equal(t, "the error", err, nil)
	defer conn.Close(t.Context())
	var stored string
	err = conn.QueryRow(t.Context(), `SELECT concat(ARRAY(SELECT a FROM sluice.alert a), ARRAY(SELECT n FROM sluice.notice n))`).Scan(&stored)
	if err != nil || !strings.Contains(stored, "erp") || strings.Contains(stored, "hush") || strings.Contains(stored, "the-body") {
		t.Fatalf("the database holds %s, %v", stored, err)
	}

	if awaitOwner(t, other.MustQueue(t, "c", "q")) == "b" {
		owner, other = other, owner
	}
	owner.Stop()
	before := attempts.Load()
	enginetest.Eventually(t, func() error {
		if attempts.Load() < before+2 {
			return errors.New("the other node has not tried twice")
		}
		return nil
	})
	recovered.Store(true)
	notices := good.await(t, "unhealthy_device opened", "unhealthy_device recovered")
	equal(t, "the clearing's alert", notices[1].AlertID, notices[0].AlertID)
	bad.down.Store(false)
	equalAll(t, "what the recovered webhook got", bad.await(t, "unhealthy_device opened", "unhealthy_device recovered"), notices...)
	enginetest.AwaitCounts(t, other.MustQueue(t, "ops", "inbox"), counts{Processed: 2})
	enginetest.Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `SELECT WHERE NOT EXISTS (SELECT FROM sluice.notice)`).Scan()
	})
	var subjects []string
	for _, m := range mails.Mails() {
		subjects = append(subjects, m.Header.Get("Subject"))
	}
	equalAll(t, "the mail", subjects, "[Sluice] Alert opened: unhealthy_device in c/q", "[Sluice] Alert cleared: unhealthy_device in c/q")
	good.await(t, "unhealthy_device opened", "unhealthy_device recovered")
}

func TestAlertsOnCountsOutlastARestartAndClearWhenRemoved(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	h := newHook(t)
	const rest = "{when: open_errors}, {when: error_rate, above: 40%}"
	r := newRigWith(t, enginetest.Setup{
		Options: engine.Options{Node: "a"}, Alerts: quickAlerts(config.Destination{Webhook: devices.Secret(h.url)}),
		Channels: []string{channel("on_error: hold, alerts: [{when: depth, above: 1}, {when: oldest_waiting, above: 100ms}, "+rest+"]", one)},
	})
	r.answer("one", devices.Result{Outcome: devices.Failed, Reason: "refused"}, "bad")
	r.send("k", "good", "bad", "held", "held too")
	notices := h.await(t, "depth opened", "error_rate opened", "oldest_waiting opened", "open_errors opened")
	equal(t, "the rate's summary", notices[1].Summary, "1 of 2 messages were errored in the last 5m; the limit is 40%.")

	r.restart(channel("on_error: hold, alerts: ["+rest+"]", one))
	h.await(t, "depth opened", "depth removed", "error_rate opened", "oldest_waiting opened", "oldest_waiting removed", "open_errors opened")
	open, err := r.OpenAlerts(t.Context())
	r.must(err)
	equal(t, "the open alerts", len(open), 2)

	r.Stop()
	s := r.Setup
	s.Channels = []string{"name: other\ndevices: [{name: q, type: queue}]"}
	enginetest.Start(t, s)
	h.await(t, "depth opened", "depth removed", "error_rate opened", "error_rate removed",
		"oldest_waiting opened", "oldest_waiting removed", "open_errors opened", "open_errors removed")
}

func TestAHandOverClearsInactivityAlerts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	const rules = "[{when: nothing_received, for: 2s, clear_after: 0}, {when: nothing_processed, for: 2s, clear_after: 0}]"
	r := newRigWith(t, enginetest.Setup{
		Options: engine.Options{Node: "a"}, Alerts: quickAlerts(),
		Channels: []string{channel("", one, "- {name: next, type: queue, alerts: "+rules+"}\n")},
	})
	awaitOpen := func(want int, meanwhile func()) {
		enginetest.Eventually(t, func() error {
			meanwhile()
			if open, err := r.OpenAlerts(t.Context()); err != nil || len(open) != want {
				return fmt.Errorf("these are open: %+v, %w", open, err)
			}
			return nil
		})
	}
	awaitOpen(2, func() {})
	awaitOpen(0, func() { r.send("", "m") })
}

func TestASourceAlertsFromANodeThatDoesNotOwnItsQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	h := newHook(t)
	health := map[string]func(error){}
	start := func(url, name string) *enginetest.Node {
		return enginetest.Start(t, enginetest.Setup{
			URL: url, Options: engine.Options{Node: name}, Alerts: quickAlerts(config.Destination{Webhook: devices.Secret(h.url)}),
			Channels: []string{channel("alerts: [{when: unhealthy_device, clear_after: 0}]")},
			Kinds: []devices.Kind{devices.SourceKind("tap", "Has the health that a test gives it.",
				struct{}{}, func(_ struct{}, env devices.Env) (devices.Source, error) {
					health[name] = env.Health
					return enginetest.NewTap(), nil
				})},
		})
	}
	q := start(start("", "a").Setup.URL, "b").MustQueue(t, "c", "q")
	unhealthy := map[string]string{"a": "b", "b": "a"}[awaitOwner(t, q)]
	health[unhealthy](errors.New("no route"))
	equal(t, "the summary", h.await(t, "unhealthy_device opened")[0].Summary, "The device in is unhealthy on the node "+unhealthy+".")
	health[unhealthy](nil)
	h.await(t, "unhealthy_device opened", "unhealthy_device recovered")
}

func TestANodeForgetsTheFaultsOfAQueueThatHasMovedAway(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for _, mode := range []string{"regular", "synchronous"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			// On node a, the regular queue's partner is down, or the synchronous queue's source is.
			start := func(url, name string) *enginetest.Node {
				text := channel("mode: "+mode, one)
				return enginetest.Start(t, enginetest.Setup{
					URL: url, Options: engine.Options{Node: name}, Channels: []string{text, strings.Replace(text, "name: c", "name: d", 1)},
					Kinds: []devices.Kind{
						devices.SourceKind("tap", "Cannot work on one node.", struct{}{},
							func(_ struct{}, env devices.Env) (devices.Source, error) {
								if name == "a" && mode == "synchronous" {
									env.Health(errors.New("no route"))
								}
								return enginetest.NewTap(), nil
							}),
						enginetest.Script(func(context.Context, *devices.Message) devices.Result {
							if name != "a" {
								return devices.Pass()
							}
							return devices.Result{Outcome: devices.Cancelled, Reason: "no route"}
						}).Kind("one"),
					},
				})
			}
			a := start("", "a")
			awaitUnhealthy := func(want int) {
				t.Helper()
				enginetest.Eventually(t, func() error {
					channels, err := a.Channels(t.Context())
					got := len(slices.DeleteFunc(channels, func(c inspect.ChannelStatus) bool { return c.State != inspect.Unhealthy }))
					if got != want {
						return errors.Join(fmt.Errorf("%d channels are unhealthy on the node a, want %d", got, want), err)
					}
					return nil
				})
			}
			for _, name := range []string{"c", "d"} {
				q := a.MustQueue(t, name, "q")
				awaitOwner(t, q)
				if mode == "regular" {
					enginetest.Enqueue(t, q, "", "m")
				}
			}
			awaitUnhealthy(2)
			start(a.Setup.URL, "b")
			awaitUnhealthy(1)
		})
	}
}
