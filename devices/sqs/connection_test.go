package sqs

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

const testRole = "arn:aws:iam::123456789012:role/orders"

// A tokenService is a fake STS. Its Nth request gets the access key role-N.
type tokenService struct {
	requests atomic.Int32
	last     atomic.Pointer[url.Values]
}

// startSTS grants credentials for the given time, unless intercept handles the
// request.
func startSTS(t *testing.T, life time.Duration, intercept func(http.ResponseWriter, *http.Request) bool) *tokenService {
	t.Helper()
	s := new(tokenService)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		r.Form.Set("Authorization", r.Header.Get("Authorization"))
		s.last.Store(&r.Form)
		n := s.requests.Add(1)
		if intercept == nil || !intercept(w, r) {
			fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-%d</AccessKeyId>
<SecretAccessKey>dummy</SecretAccessKey><SessionToken>dummy-token</SessionToken><Expiration>%s</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>`, n, time.Now().Add(life).UTC().Format(time.RFC3339))
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
	return s
}

func TestProfileAssumesARoleOnceForAllQueues(t *testing.T) {
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", writeFile(t, filepath.Join(t.TempDir(), "credentials"),
		[]byte("[billing]\naws_access_key_id = billing-dummy\naws_secret_access_key = dummy\n")))
	s, tokens := sqstest.StartLocal(t), startSTS(t, time.Hour, nil)
	p := sqsproxy.Start(t, s, nil)
	device := openSender(t, "queue: '{{ . }}'\nendpoint: %s\nprofile: billing\nrole_arn: %s\nexternal_id: agreed\nrole_session_name: node-1", p.URL, testRole)
	for range 2 {
		name, _ := s.Queue(t, false, nil)
		process(t, device, text(name), devices.Passed)
	}
	if n := tokens.requests.Load(); n != 1 {
		t.Errorf("the role was assumed %d times", n)
	}
	asked := *tokens.last.Load()
	wantText(t, fmt.Sprint(asked), "RoleArn:["+testRole, "ExternalId:[agreed]", "RoleSessionName:[node-1]", "Credential=billing-dummy/")
	for _, c := range p.Calls("") {
		wantText(t, c.Header.Get("Authorization")+c.Header.Get("X-Amz-Security-Token"), "Credential=role-1/", "dummy-token")
	}

	device = openSender(t, "queue: q\nendpoint: %s\nprofile: unheard", p.URL)
	wantText(t, process(t, device, text("x"), devices.Cancelled), "unheard", "check the profile")
}

func TestRoleIsRenewedBeforeItEnds(t *testing.T) {
	s, tokens := sqstest.StartLocal(t), startSTS(t, awsconfig.RenewalMargin/2, nil)
	_, queueURL := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, nil)
	device := openSender(t, "queue: %s\nendpoint: %s\nrole_arn: %s", queueURL, p.URL, testRole)
	process(t, device, text("x"), devices.Passed)
	process(t, device, text("x"), devices.Passed)
	if last := p.Calls("SendMessage")[1].Header.Get("Authorization"); strings.Contains(last, "role-1/") {
		t.Errorf("the second send was signed with %s", last)
	}
	wantText(t, tokens.last.Load().Get("RoleSessionName"), "sluice")
}

func TestRoleThatCannotBeAssumedIsAnOutageUntilFixed(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	s := sqstest.StartLocal(t)
	_, queueURL := s.Queue(t, false, nil)
	for want, intercept := range map[string]http.HandlerFunc{
		"AccessDenied": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
		},
		"deadline exceeded": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		var repaired atomic.Bool
		startSTS(t, time.Hour, func(w http.ResponseWriter, r *http.Request) bool {
			broken := !repaired.Load()
			if broken {
				intercept(w, r)
			}
			return broken
		})
		device := openSender(t, "queue: %s\nrole_arn: %s\npass_errors: true", queueURL, testRole)
		device.callTimeout = time.Second
		wantText(t, process(t, device, text("x"), devices.Cancelled), testRole, want, "sts:AssumeRole")
		repaired.Store(true)
		process(t, device, text("x"), devices.Passed)
	}
}

func TestFIPSAndDualStackSettingsWorkWithAnyQueueURL(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "")
	startSTS(t, time.Hour, nil)
	var host atomic.Pointer[string]
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host.Store(&r.Host)
		fmt.Fprint(w, `{"MessageId": "1"}`)
	}))
	defer server.Close()
	s3 := serveS3(t, func(http.ResponseWriter, *http.Request) {})
	const vpc = "vpce-0abc-1def.sqs.us-east-2.vpce.amazonaws.com"
	for _, c := range []struct{ fips, dualStack, queueHost, want string }{
		{"true", "false", "sqs-fips.us-east-2.amazonaws.com", "sqs-fips.us-east-2.amazonaws.com"},
		{"true", "true", vpc, vpc},
		{"false", "true", vpc, vpc},
		{"true", "false", "sqs.us-east-2.amazonaws.com", "sqs-fips.us-east-2.amazonaws.com"},
		{"false", "true", "sqs.us-east-2.amazonaws.com", "sqs.us-east-2.api.aws"},
	} {
		t.Setenv("AWS_USE_FIPS_ENDPOINT", c.fips)
		t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", c.dualStack)
		device := openSender(t, "queue: https://%s/123456789012/q\nrole_arn: %s\ns3_bucket: big\ns3_threshold: 1\ns3_endpoint: %s", c.queueHost, testRole, s3)
		s, err := device.connect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		// No call has been made yet. Every HTTPS one now goes to the test's server, whatever its host.
		s.Transport.Proxy = nil
		dialer := tls.Dialer{Config: server.Client().Transport.(*http.Transport).TLSClientConfig}
		s.Transport.DialTLSContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, server.Listener.Addr().String())
		}
		process(t, device, text("body"), devices.Passed)
		if got := *host.Load(); got != c.want {
			t.Errorf("%+v went to %s", c, got)
		}
	}
}
