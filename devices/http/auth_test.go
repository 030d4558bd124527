package http_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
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

func TestFixedSignIn(t *testing.T) {
	for auth, want := range map[string]string{
		"{basic: {user: ann, password: 'p:ss'}}": "Basic YW5uOnA6c3M=",
		`{bearer: "abc\n"}`:                      "Bearer abc",
	} {
		if got := receive(t, "url: http://HOST\nauth: "+auth, "").Header.Get("Authorization"); got != want {
			t.Errorf("%s: got %q", auth, got)
		}
	}
}

// issuer serves numbered tokens to the client "id" with the secret "s&cret".
func issuer(t *testing.T, lifeSeconds int) (settings string, issued *atomic.Int32) {
	issued = new(atomic.Int32)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		form := r.PostFormValue
		if id+":"+secret != "id:s%26cret" && form("client_id")+":"+form("client_secret") != "id:s&cret" ||
			form("grant_type") != "client_credentials" || form("scope") != "a b" || form("audience") != "erp" {
			t.Errorf("the token was asked for by %s with %v", id, r.PostForm)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "opaque-access-token-%d", "expires_in": %d}`, issued.Add(1), lifeSeconds)
	})
	return "\nauth:\n  oauth2:\n    token_url: " + url + "\n    client_id: id\n    client_secret: s&cret\n    scopes: [a, b]\n    params: {audience: erp}", issued
}

func TestLanesShareATokenAndItsRenewal(t *testing.T) {
	auth, issued := issuer(t, 3600)
	var valid atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != "order" {
			t.Errorf("the body is %q", body)
		}
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer opaque-access-token-", valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	device := devicetest.Open(t, httpdevice.SendKind(), "url: "+url+auth)
	for range 2 {
		valid.Add(1)
		var lanes sync.WaitGroup
		for range 8 {
			lanes.Go(func() {
				if got := device.Process(t.Context(), devices.NewMessage([]byte("order"))); got != devices.Pass() {
					t.Errorf("got %+v", got)
				}
			})
		}
		lanes.Wait()
		if issued.Load() != valid.Load() {
			t.Fatalf("%d tokens were issued, want %d", issued.Load(), valid.Load())
		}
	}
}

func TestTokenAboutToExpireIsReplaced(t *testing.T) {
	auth, issued := issuer(t, 5)
	device := devicetest.Open(t, httpdevice.SendKind(), "url: "+serve(t, func(http.ResponseWriter, *http.Request) {})+auth+"\n    credentials_in: body")
	for range 2 {
		device.Process(t.Context(), devices.NewMessage(nil))
	}
	if issued.Load() != 2 {
		t.Errorf("%d tokens were issued", issued.Load())
	}
}

func TestTokenIsRenewedOnceAndNeverShown(t *testing.T) {
	auth, issued := issuer(t, 3600)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/no" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "you sent ", r.Header.Get("Authorization"))
	})
	got, notes := send(t, "url: "+url+"/no"+auth, "")
	if got.Outcome != devices.Cancelled || issued.Load() != 2 || strings.Contains(fmt.Sprintf("%s %s", got.Reason, textOf(notes.Exchange)), "opaque") {
		t.Errorf("got %+v and %q after %d tokens", got, textOf(notes.Exchange), issued.Load())
	}
	m := devices.NewMessage(nil)
	devicetest.Open(t, httpdevice.SendKind(), "pass_reply: true\nurl: "+url+auth).Process(t.Context(), m)
	if body := string(m.Body()); !strings.HasPrefix(body, "you sent Bearer ") || !strings.Contains(body, "opaque") || !m.Restricted {
		t.Errorf("the next message is %q (restricted: %t), want the exact reply, restricted", body, m.Restricted)
	}
}

func TestNoTokenCancels(t *testing.T) {
	partner := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request reached the partner") })
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/refuses":
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "invalid_client", "error_description": "hunter2 is wrong"}`)
		case "/redirects":
			http.Redirect(w, r, partner, http.StatusTemporaryRedirect)
		default:
			fmt.Fprint(w, `{"token": "hunter2"}`)
		}
	})
	for path, want := range map[string]string{"/refuses": "401 Unauthorized invalid_client", "/redirects": "307", "/odd": "access_token"} {
		got, _ := send(t, "url: "+partner+"\nauth: {oauth2: {client_id: id, client_secret: hunter2, token_url: '"+server+path+"'}}", "")
		if got.Outcome != devices.Cancelled || !strings.Contains(got.Reason, want) || strings.Contains(got.Reason, "hunter2") || got.Until.IsZero() == (path == "/refuses") {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}

func TestClientCertificateAndPrivateAuthority(t *testing.T) {
	ours, theirs := certtest.New(t), certtest.New(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: theirs.Config.Certificates, ClientCAs: ours.Config.ClientCAs, ClientAuth: tls.RequireAndVerifyClientCert}
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	trust, show := "ca_file: "+theirs.File, "cert_file: "+ours.File+", key_file: "+ours.KeyFile
	for files, want := range map[string]devices.Outcome{trust + ", " + show: devices.Passed, trust: devices.Cancelled, show: devices.Cancelled} {
		if got, _ := send(t, "url: "+server.URL+"\ntls: {"+files+"}", ""); got.Outcome != want {
			t.Errorf("%s: got %+v", files, got)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", r.URL.Query().Get("after"))
		w.WriteHeader(http.StatusTooManyRequests)
	})
	until := func(header string) time.Time {
		got, _ := send(t, "url: "+url+"?after={{ $body }}", header)
		if got.Outcome != devices.Cancelled {
			t.Errorf("%q: got %+v", header, got)
		}
		return got.Until
	}
	before, date := time.Now(), time.Date(2040, 1, 2, 3, 4, 5, 0, time.UTC)
	if got := until("120").Add(-2 * time.Minute); got.Before(before) || got.After(time.Now()) {
		t.Errorf("120 seconds count from %s", got)
	}
	if got, far := until(date.Format(http.TimeFormat)), until(strings.Repeat("9", 30)); !got.Equal(date) || far.Before(date) {
		t.Errorf("got %s for a date, and %s for a huge number", got, far)
	}
	for _, header := range []string{"", "-5", "soon"} {
		if got := until(header); !got.IsZero() {
			t.Errorf("%q: got %s", header, got)
		}
	}
}

func TestReplyAsTheNextMessage(t *testing.T) {
	kind, env := httpdevice.SendKind(), devicetest.Env(t)
	env.MaxBody = 100 * devices.KB
	largest := strings.Repeat("\x00\xff", int(env.MaxBody)/2)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "half" {
			w.Header().Set("Content-Length", "100")
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, strings.Replace(string(body), "large", largest, 1))
	})
	device, err := kind.Open(devicetest.Config(t, kind, "pass_reply: true\nurl: "+url), env)
	if err != nil {
		t.Fatal(err)
	}
	defer device.(io.Closer).Close()
	for body, want := range map[string]string{"large": "pass", "larger": "refusal", "half": "unanswered"} {
		m := devices.NewMessage([]byte(body))
		got := device.(devices.Processor).Process(t.Context(), m)
		passed := string(m.Body()) == largest && m.Meta["http_status"] == devices.Number("201")
		if devicetest.Sort(got) != want || passed != (want == "pass") {
			t.Errorf("%s: got %+v, with %d bytes", body, got, len(m.Body()))
		}
	}
}

func TestContractWithSignInAndReply(t *testing.T) {
	auth, _ := issuer(t, 3600)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	devicetest.CheckProcessor(t, httpdevice.SendKind(), "pass_reply: true\nurl: "+url+auth)
}

func TestRefusedSignIns(t *testing.T) {
	for settings, want := range map[string]string{
		"auth: {bearer: ''}":                                      "exactly one",
		"auth: {bearer: xyzzy, basic: {user: u}}":                 "exactly one",
		`auth: {bearer: "a\nb"}`:                                  "line break",
		"auth: {basic: {user: 'u:p'}}":                            "colon",
		"auth: {bearer: xyzzy}\nheaders: {authorization: x}":      "keep one",
		"auth: {oauth2: {token_url: a.test/token, client_id: i}}": "http:// or https://",
		"tls: {cert_file: a.pem}":                                 "both cert_file and key_file",
		"tls: {ca_file: a.pem}":                                   "write https://",
		"method: HEAD\npass_reply: true":                          "no body",
	} {
		devicetest.Refuse(t, httpdevice.SendKind(), "url: http://a.test\n"+settings, want)
	}
}
