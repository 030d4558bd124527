package http_test

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
)

func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	conn.Close()
}

func delivery(body string) *devices.Message {
	m := devices.NewMessage([]byte(body))
	m.IdempotencyKey = "delivery-1"
	return m
}

func wantKind(t *testing.T, got devices.Result, kind, reason string) {
	t.Helper()
	if devicetest.Sort(got) != kind || !strings.Contains(got.Reason, reason) {
		t.Errorf("got %+v, want %s with %q", got, kind, reason)
	}
}

func TestNoConnectionIsAnOutage(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	for url, want := range map[string]string{gone.URL: "refused", untrusted.URL: "certificate"} {
		got, notes := send(t, "url: "+url, "{}")
		wantKind(t, got, "outage", want)
		wantKind(t, got, "outage", "no connection to 127.0.0.1:")
		if notes.Exchange.Status != "" {
			t.Errorf("recorded %q", textOf(notes.Exchange))
		}
	}
}

func TestTimeOutIsUnansweredOnlyOnceTheRequestIsWritten(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel(context.DeadlineExceeded)
		<-r.Context().Done()
	})
	got := devicetest.Open(t, httpdevice.SendKind(), "url: "+url).Process(ctx, delivery(""))
	wantKind(t, got, "unanswered", "timed out")

	// This one never finishes the TLS handshake.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer stop()
	got = devicetest.Open(t, httpdevice.SendKind(), "url: https://"+silent.Addr().String()).Process(ctx, delivery(""))
	wantKind(t, got, "outage", "timed out")
}

func TestResetIsUnansweredOnlyOnceTheRequestIsWritten(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { reset(w) })
	got, _ := send(t, "url: "+url, "{}")
	wantKind(t, got, "unanswered", "no answer")
	got, _ = send(t, "url: "+url+"\nheaders: {Content-Type: text/plain}", strings.Repeat("x", 16<<20))
	wantKind(t, got, "doubtful, transient", "no answer")
}

func TestAResetStreamOfHTTP2IsUnanswered(t *testing.T) {
	var requests atomic.Int32
	cert := certtest.New(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.ProtoMajor == 2 && string(body) == "order" {
			requests.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: cert.Config.Certificates}, true
	server.StartTLS()
	defer server.Close()
	device := devicetest.Open(t, httpdevice.SendKind(), "url: "+server.URL+"\nheaders: {SOAPAction: a}\ntls: {ca_file: "+cert.File+"}")
	wantKind(t, device.Process(t.Context(), delivery("warm")), "pass", "")
	wantKind(t, device.Process(t.Context(), delivery("order")), "unanswered", "no answer")
	if requests.Load() != 1 {
		t.Errorf("it was sent %d times", requests.Load())
	}
}

func TestAnyErrorWithRetryAfterWaits(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(status)
	})
	for _, status := range []string{"400", "403", "409", "500"} {
		before := time.Now()
		got, _ := send(t, "url: "+url+"/"+status, "")
		wantKind(t, got, "outage", status)
		if got.Until.Before(before.Add(2 * time.Minute)) {
			t.Errorf("%s: waits until %v", status, got.Until)
		}
	}
	got, _ := send(t, "url: "+url+"/202", "")
	wantKind(t, got, "pass", "")
}

func TestConflictAfterAnUnansweredTryWaits(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusConflict) })
	m := delivery("{}")
	m.Unanswered = true
	got := devicetest.Open(t, httpdevice.SendKind(), "url: "+url).Process(t.Context(), m)
	wantKind(t, got, "outage", "an earlier try got no answer")
}

func TestLookupsAreReadOnly(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) })
	for method, want := range map[string]bool{"GET": true, "HEAD": true, "POST": false, "DELETE": false} {
		if got, _ := send(t, "url: "+url+"\nmethod: "+method, ""); got.ReadOnly != want {
			t.Errorf("%s: got %+v", method, got)
		}
	}
}

// withKeptConnections returns a device that has several idle connections to a partner, which then answers with handle.
func withKeptConnections(t *testing.T, method string, handle http.HandlerFunc) (devices.Processor, *httptest.Server) {
	t.Helper()
	const connections = 8
	var arrived, sent sync.WaitGroup
	arrived.Add(connections)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path != "/warm" {
			handle(w, r)
			return
		}
		arrived.Done()
		arrived.Wait()
	}))
	t.Cleanup(server.Close)
	device := devicetest.Open(t, httpdevice.SendKind(), "url: "+server.URL+"/{{ $body }}\nmethod: "+method)
	for range connections {
		sent.Go(func() { wantKind(t, device.Process(t.Context(), delivery("warm")), "pass", "") })
	}
	sent.Wait()
	return device, server
}

func TestOneAttemptSendsAtMostTwice(t *testing.T) {
	for _, method := range []string{"POST", "GET"} {
		var requests atomic.Int32
		device, _ := withKeptConnections(t, method, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			reset(w)
		})
		wantKind(t, device.Process(t.Context(), delivery("order")), "unanswered", "no answer")
		if requests.Load() != 2 {
			t.Errorf("%s was sent %d times", method, requests.Load())
		}
	}
}

func TestTheAnswerOnANewConnectionDecidesWhenKeptOnesAreDead(t *testing.T) {
	for status, want := range map[int]string{200: "pass", 422: "refusal", 500: "doubtful, transient", 503: "outage", 409: "outage, unanswered"} {
		device, _ := withKeptConnections(t, "POST", func(w http.ResponseWriter, r *http.Request) {
			if !r.Close {
				reset(w)
				return
			}
			w.WriteHeader(status)
		})
		wantKind(t, device.Process(t.Context(), delivery("order")), want, "")
	}
}

func TestPartnerThatDiesWithTheRequestMayHaveActed(t *testing.T) {
	var server *httptest.Server
	device, server := withKeptConnections(t, "POST", func(w http.ResponseWriter, _ *http.Request) {
		server.Listener.Close()
		reset(w)
	})
	wantKind(t, device.Process(t.Context(), delivery("order")), "outage, unanswered", "refused")
}
