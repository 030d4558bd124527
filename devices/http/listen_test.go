package http_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// reserve keeps a port in use until the test closes it.
func reserve(t *testing.T) net.Listener {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return socket
}

func freeAddress(t *testing.T) string {
	socket := reserve(t)
	defer socket.Close()
	return socket.Addr().String()
}

func awaitPort(t *testing.T, address string) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

func listen(t *testing.T, settings string, emit devices.Emit) (address string, stop func()) {
	t.Helper()
	address = freeAddress(t)
	stop = devicetest.Run(t, httpdevice.ListenKind(), "listen: "+address+"\n"+settings, emit)
	awaitPort(t, address)
	return address, stop
}

// recorder returns an emit that accepts each message, and a Go channel that
// receives it.
func recorder() (devices.Emit, chan *devices.Message) {
	kept := make(chan *devices.Message, 10)
	return func(_ context.Context, messages ...*devices.Message) []devices.Verdict {
		kept <- messages[0]
		return []devices.Verdict{{ID: "7"}}
	}, kept
}

// A reply has the status 0 if none came.
type reply struct {
	status int
	header http.Header
	body   string
}

func replyOf(response *http.Response, err error) reply {
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

func (r reply) want(t *testing.T, status int, part string) {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, part) || (r.header.Get("Retry-After") != "") != (status == 503) {
		t.Errorf("got %+v, want %d with %q", r, status, part)
	}
}

// post sends headers given as "Name: value".
func post(url, body string, headers ...string) reply {
	request, _ := http.NewRequest(http.MethodPost, "http://"+url, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return replyOf((&http.Transport{DisableKeepAlives: true}).RoundTrip(request))
}

// begin sends a request's start, and returns a function that sends more and reads the next reply.
func begin(t *testing.T, address, start string) func(more string) reply {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprint(conn, start)
	replies := bufio.NewReader(conn)
	return func(more string) reply {
		fmt.Fprint(conn, more)
		return replyOf(http.ReadResponse(replies, nil))
	}
}

// startRequest starts a request with a body of four bytes, and returns once the
// listener is waiting for that body.
func startRequest(t *testing.T, address string) func(body string) reply {
	t.Helper()
	next := begin(t, address, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n")
	next("").want(t, 100, "")
	return next
}

func TestListenContract(t *testing.T) {
	address := freeAddress(t)
	devicetest.CheckSource(t, httpdevice.ListenKind(), "allow_anonymous: true\nlisten: "+address, func() { post(address, "{}") })
}

func TestRequestBecomesAMessage(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "path: /in\ntoken: hunter2\nid_header: x-delivery\nheaders: [X-Event, Absent]\nquery: [shop, note]", emit)
	post(address+"/in?shop=a+b&shop=%C3%A9&note=hunter2&other=1", "\x00\xff\r\n",
		"Authorization: bearer hunter2", "X-Delivery: d1", "X-Event: paid", "Cookie: a=b").want(t, 202, `{"id":"7"}`)
	want := devices.Metadata{"header_x_event": devices.Text("paid"), "query_shop": devices.Text("a b, é"), "query_note": devices.Text("hunter2")}
	if m := <-kept; string(m.Body()) != "\x00\xff\r\n" || m.SourceID != "d1" || m.Origin.Name != "x-delivery" || !m.Restricted || !maps.Equal(m.Meta, want) {
		t.Errorf("got %+v", m)
	}
	post(address+"/in/", "").want(t, 404, "")
	begin(t, address, "GET /in HTTP/1.1\r\nHost: a\r\n\r\n")("").want(t, 405, "POST")
}

func TestARequestsTraceparentGivesTheMessageItsTrace(t *testing.T) {
	const trace = "5ce0e9a56015fec5aadfa328ae398115"
	const parent = "00-" + trace + "-ab54a98ceb1f0ad2-01"
	emit, kept := recorder()
	address, _ := listen(t, "allow_anonymous: true", emit)
	post(address, "", "TraceParent: "+parent, "tracestate: a=1", "tracestate: b=2").want(t, 202, "")
	if m := <-kept; m.TraceID != trace || m.Trace() != (devices.TraceContext{Parent: parent, State: "a=1,b=2"}) {
		t.Errorf("got %+v", m)
	}
	post(address, "", "traceparent: "+parent, "traceparent: "+parent, "tracestate: a=1").want(t, 202, "")
	if m := <-kept; m.TraceID != "" || len(m.Meta) > 0 {
		t.Errorf("with two of the header, got %+v", m)
	}
}

func TestCallersAreChecked(t *testing.T) {
	// The signatures are those of the second test case in RFC 2202 and RFC 4231.
	const (
		body   = "what do ya want for nothing?"
		sha256 = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
		sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea2505549758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737"
		signed = "signature: {secret: Jefe, header: X-Sig"
	)
	for _, c := range []struct {
		settings, good string
		bad            []string
	}{
		{"token: abc", "Authorization: Bearer abc", []string{"Authorization: Bearer ab", "Authorization: Basic abc", "Authorization: Bearer"}},
		{"token: abc\ntoken_header: X-Key", "X-Key: abc", []string{"X-Key: abcd", "Authorization: Bearer abc"}},
		{signed + ", prefix: v1=}", "X-Sig: v1=" + strings.ToUpper(sha256), []string{"X-Sig: " + sha256, "X-Sig: v1=", "X-Sig: v1=" + sha256[:62], "X-Sig: v1=" + sha256 + "z"}},
		{signed + ", hash: sha512}", "X-Sig: " + sha512, []string{"X-Sig: " + sha256}},
		{signed + ", hash: sha1, encoding: base64}", "X-Sig: 7/zfauXrL6LSdBbV8YTfnCWafHk=", []string{"X-Sig: 8/zfauXrL6LSdBbV8YTfnCWafHk="}},
		{signed + "}\ntoken: abc", "X-Sig: " + sha256 + "\nAuthorization: Bearer abc", []string{"X-Sig: " + sha256, "Authorization: Bearer abc"}},
	} {
		emit, kept := recorder()
		address, _ := listen(t, c.settings, emit)
		for _, header := range append(c.bad, "X-Other: 1") {
			post(address, body, header).want(t, 401, "")
		}
		if strings.HasPrefix(c.settings, signed) {
			post(address, body+"\n", strings.Split(c.good, "\n")...).want(t, 401, "does not match")
		}
		post(address, body, strings.Split(c.good, "\n")...).want(t, 202, "")
		if len(kept) != 1 {
			t.Errorf("%s: %d messages were emitted", c.settings, len(kept))
		}
	}
}

func TestSizeLimit(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "allow_anonymous: true\nmax_body: 1KB", emit)
	post(address, strings.Repeat("x", 1024)).want(t, 202, "")
	begin(t, address, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1025\r\n\r\n")("").want(t, 413, "1KB")
	begin(t, address, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")("401\r\n"+strings.Repeat("x", 1025)+"\r\n").want(t, 413, "1KB")
	if len(kept) != 1 {
		t.Errorf("%d messages were emitted", len(kept))
	}
}

func TestCapOnConcurrentRequests(t *testing.T) {
	emit, _ := recorder()
	address, _ := listen(t, "allow_anonymous: true\nmax_concurrent: 1", emit)
	first := startRequest(t, address)
	post(address, "").want(t, 503, "too many")
	first("body").want(t, 202, "")
	post(address, "").want(t, 202, "")
}

func TestSlowCallerIsCutOff(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "allow_anonymous: true\nread_timeout: 300ms", emit)
	startRequest(t, address)("bo").want(t, 408, "300ms")
	if len(kept) != 0 {
		t.Error("half a body was emitted")
	}
}

func TestOutageIsAnsweredWithoutItsCause(t *testing.T) {
	address, _ := listen(t, "allow_anonymous: true\nmax_wait: 20ms", func(ctx context.Context, _ ...*devices.Message) []devices.Verdict {
		<-ctx.Done()
		return []devices.Verdict{{Err: errors.New("db.internal is away")}}
	})
	post(address, "").want(t, 503, `"the channel cannot take the message now"`)
}

func TestStopFinishesRunningRequests(t *testing.T) {
	address, stop := listen(t, "allow_anonymous: true", func(ctx context.Context, _ ...*devices.Message) []devices.Verdict {
		return []devices.Verdict{{ID: "7", Err: ctx.Err()}}
	})
	first := startRequest(t, address)
	var stopping sync.WaitGroup
	stopping.Go(stop)
	enginetest.Eventually(t, func() error {
		if got := post(address, ""); got.status != 503 {
			return fmt.Errorf("a new request got %+v", got)
		}
		return nil
	})
	first("body").want(t, 202, "")
	stopping.Wait()
	socket, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal("the port is not free: ", err)
	}
	socket.Close()
}

func TestListenWithTLS(t *testing.T) {
	cert := certtest.New(t)
	emit, _ := recorder()
	address, _ := listen(t, "allow_anonymous: true\ntls: {cert_file: "+cert.File+", key_file: "+cert.KeyFile+"}", emit)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: cert.Config, DisableKeepAlives: true}}
	replyOf(client.Post("https://"+address, "", nil)).want(t, 202, "")
}

func TestConflictsOnOneAddress(t *testing.T) {
	kind, cert := httpdevice.ListenKind(), certtest.New(t)
	first := devicetest.Config(t, kind, "allow_anonymous: true\nlisten: 127.0.0.1:8081")
	for settings, want := range map[string]string{
		"listen: localhost:8081": "the channel orders already listens on this address at the same path",
		"listen: 127.0.0.1:8081\npath: /b\ntls: {cert_file: " + cert.File + ", key_file: " + cert.KeyFile + "}": "other tls settings",
	} {
		second := devicetest.Config(t, kind, "allow_anonymous: true\n"+settings).(devices.PeerValidator)
		if problems := second.ValidatePeer("orders", first); len(problems) != 1 || !strings.Contains(problems[0].Text, want) {
			t.Errorf("%q: got %v", settings, problems)
		}
	}
}

func TestRefusedListeners(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                       "allow_anonymous: true",
		"token: ''":                              "allow_anonymous: true",
		"token: ' '":                             "blank",
		"signature: {secret: ' ', header: X-S}":  "blank",
		"token: xyzzy\nallow_anonymous: true":    "remove this",
		"token: xyzzy\npath: hooks":              "begins with /",
		"token: xyzzy\npath: /hooks/*":           "wildcard",
		"token: xyzzy\nmax_concurrent: 0":        "at least 1",
		"token: xyzzy\ntls: {cert_file: a.pem}":  "key_file",
		"token: xyzzy\nheaders: [authorization]": "never stored",
		"token: xyzzy\nquery: [access_token]":    "never stored",
		"signature: {scheme: slack, secret: xyzzy}\nid_header: X-Slack-Request-Timestamp": "the same second",
		"token: xyzzy\ntoken_header: X-K\nid_header: x-k":                                 "never stored",
		"signature: {secret: xyzzy, header: X-S}\nheaders: [x-s]":                         "never stored",
	} {
		devicetest.Refuse(t, httpdevice.ListenKind(), "listen: 127.0.0.1:8081\n"+settings, want)
	}
	for _, address := range []string{"8081", "127.0.0.1:0", "http://127.0.0.1:8081"} {
		devicetest.Refuse(t, httpdevice.ListenKind(), "token: xyzzy\nlisten: "+address, "HOST:PORT")
	}
}
