package web

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const (
	testToken = "the-token"
	store     = "/channels/orders/queues/store"
	apiStore  = route.APIRoot + store

	ordersChannel = `
name: orders
description: Orders go to the partner.
devices:
- {name: in, type: tap}
- {name: store, type: queue, fields: {order_id: .order_id}}
- {name: shape, type: shape}
- {name: partner, type: partner}
`
	spareChannel = "name: spare\ndevices:\n- {name: idle, type: queue}\n"
)

type counts = record.Counts

// A site is a server on a running engine. In its channel orders, shape wraps
// the body, and partner acts on the words in it: refuse, skip, later and outage.
type site struct {
	*Server
	t    *testing.T
	node *enginetest.Node
	q    *operate.Queue
	tap  *enginetest.Tap
	// mended makes partner accept everything.
	acceptsAll atomic.Bool
	// tokens has what tokenFor gave for each role.
	tokens sync.Map
}

func newSite(t *testing.T) *site {
	t.Helper()
	return newSiteWith(t, spareChannel, ordersChannel)
}

// newSiteWith runs the given channels, one of which has the queue orders/store.
func newSiteWith(t *testing.T, channels ...string) *site {
	t.Helper()
	s := &site{t: t, tap: enginetest.NewTap()}
	shape := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody(fmt.Appendf(nil, `{"wrapped":%s}`, m.Body()))
		m.SetMeta("shaped", devices.Text("yes"))
		return devices.Pass()
	})
	s.node = enginetest.Start(t, enginetest.Setup{
		Channels: channels,
		Kinds:    append(builtin.Kinds(), s.tap.Kind(), shape.Kind("shape"), enginetest.Script(s.partner).Kind("partner")),
		Env:      map[string]string{"SECRET": "hunter2"},
		Options:  engine.Options{Node: "node-1", MaxBody: 2 * devices.MB, Log: slog.New(slog.DiscardHandler)},
	})
	s.q = s.node.MustQueue(t, "orders", "store")
	s.Server = New(s.node.Node, Options{Token: testToken, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	return s
}

// newHoldingSite runs only the queue orders/store, with 4 lanes and on_error: hold, and the partner after it.
func newHoldingSite(t *testing.T, partner enginetest.Script) *site {
	t.Helper()
	s := &site{t: t, node: enginetest.Start(t, enginetest.Setup{
		Channels: []string{`
name: orders
devices:
- {name: store, type: queue, concurrency: 4, on_error: hold, fields: {order_id: .order_id}}
- {name: partner, type: partner}
`},
		Kinds: []devices.Kind{partner.Kind("partner")}, Options: engine.Options{Log: slog.New(slog.DiscardHandler)},
	})}
	s.q = s.node.MustQueue(t, "orders", "store")
	s.Server = New(s.node.Node, Options{Token: testToken})
	return s
}

func (s *site) partner(_ context.Context, m *devices.Message) devices.Result {
	body := string(m.Body())
	switch {
	case s.acceptsAll.Load():
	case strings.Contains(body, "refuse"):
		m.Log(slog.LevelWarn, "sending "+body)
		m.Record(devices.Exchange{Protocol: devices.HTTP, Code: 422, Request: "POST /orders/" + m.Key, Status: "422 Unprocessable",
			Reply: []byte("no to " + body)})
		return devices.Fail(errors.New("the partner said no to " + m.Key))
	case strings.Contains(body, "skip"):
		return devices.Filter("not wanted")
	case strings.Contains(body, "later"):
		return devices.Delay(time.Now().Add(time.Hour))
	case strings.Contains(body, "outage"):
		return devices.Cancel(errors.New("the partner is down"))
	}
	return devices.Pass()
}

func (s *site) enqueue(key, body string) string {
	s.t.Helper()
	return enginetest.Enqueue(s.t, s.q, key, body)
}

func (s *site) await(want counts) {
	s.t.Helper()
	enginetest.AwaitCounts(s.t, s.q, want)
}

// seeded has the ids of the messages that seed stores.
type seeded struct{ processed, errored, filtered, delayed string }

func (s *site) seed() seeded {
	s.t.Helper()
	ids := seeded{
		processed: s.enqueue("ann", `{"order_id":"A-1","z":12345678901234567890.10,"a":1}`),
		errored:   s.enqueue("bob", `{"order_id":"A-2","do":"refuse"}`),
		filtered:  s.enqueue("", `{"order_id":"A-3","do":"skip"}`),
		delayed:   s.enqueue("", `later`),
	}
	s.await(counts{Processed: 1, Errored: 1, Filtered: 1, Delayed: 1})
	return ids
}

type headers = map[string]string

// An object is a JSON object.
type object = map[string]any

// do sends a request such as "GET /healthz" with only the given headers.
func (s *Server) do(request string, body io.Reader, h headers) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, body)
	for name, value := range h {
		r.Header.Set(name, value)
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

// A scenario is a request with the token, and the response that it must get.
type scenario struct {
	request, body string
	headers       headers
	status        int
	// has lists parts of the response body, in order. lacks lists text that must not be in it.
	has, lacks []string
	// wantHeaders are headers that the response must have.
	wantHeaders headers
}

func (s *site) check(sc scenario) *httptest.ResponseRecorder {
	s.t.Helper()
	h := headers{"Authorization": "Bearer " + testToken}
	for name, value := range sc.headers {
		h[name] = value
	}
	w := s.do(sc.request, strings.NewReader(sc.body), h)
	body := w.Body.String()
	fail := func(format string, args ...any) {
		s.t.Helper()
		s.t.Errorf("%s %.80s: %s; the response is\n%.6000s", sc.request, sc.body, fmt.Sprintf(format, args...), body)
	}
	if w.Code != sc.status {
		fail("the status is %d, want %d", w.Code, sc.status)
	}
	rest := body
	for _, part := range sc.has {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			fail("%q is missing or out of order", part)
			break
		}
	}
	for _, part := range sc.lacks {
		if strings.Contains(body, part) {
			fail("%q is there", part)
		}
	}
	for name, want := range sc.wantHeaders {
		if got := w.Header().Get(name); got != want {
			fail("%s is %q, want %q", name, got, want)
		}
	}
	if w.Code >= 400 && strings.Contains(sc.request, " /api/") {
		p := decode[apitype.Problem](s.t, w)
		if w.Header().Get("Content-Type") != "application/problem+json" || p.Status != w.Code || p.Title == "" || p.Detail == "" {
			fail("the error is no problem document")
		}
	}
	return w
}

func (s *site) checkAll(scenarios []scenario) {
	s.t.Helper()
	for _, sc := range scenarios {
		s.check(sc)
	}
}

// awaitText asks for path until the response contains text.
func (s *site) awaitText(path, text string) {
	s.t.Helper()
	enginetest.Eventually(s.t, func() error {
		if body := s.do("GET "+path, nil, headers{"Authorization": "Bearer " + testToken}).Body.String(); !strings.Contains(body, text) {
			return fmt.Errorf("%s lacks %q:\n%s", path, text, body)
		}
		return nil
	})
}

func decode[T any](t *testing.T, w *httptest.ResponseRecorder) (value T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &value); err != nil {
		t.Fatalf("%v in %s", err, w.Body)
	}
	return value
}

func parts(all ...string) []string { return all }

// tokenFor returns a bearer token of a user who has the role, and its name too.
func (s *site) tokenFor(r auth.Role) string {
	s.t.Helper()
	if secret, made := s.tokens.Load(r); made {
		return secret.(string)
	}
	// The user may be there from an earlier call. If there is none, making the token fails.
	_, _ = s.accounts.AddUser(s.t.Context(), access.NewUser{Name: r.String(), Role: account.Role(r.String())})
	_, secret, err := s.accounts.AddToken(s.t.Context(), r.String(), access.NewToken{Name: rand.Text()})
	if err != nil {
		s.t.Fatal(err)
	}
	s.tokens.Store(r, secret)
	return secret
}

// as returns the headers of someone with the role, for pages and the API alike.
func (s *site) as(r auth.Role) headers { return headers{"Authorization": "Bearer " + s.tokenFor(r)} }
