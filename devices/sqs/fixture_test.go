package sqs

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestMain(m *testing.M) {
	for _, pair := range sqstest.Env() {
		name, value, _ := strings.Cut(pair, "=")
		os.Setenv(name, value)
	}
	// A device without an endpoint calls this server instead of AWS.
	fallback := httptest.NewServer(http.NotFoundHandler())
	os.Setenv("AWS_ENDPOINT_URL", fallback.URL)
	// The tests mostly wait for SQS, so more can run at once than there are
	// cores.
	_ = flag.Set("test.parallel", "8")
	code := pgtest.Main(m)
	fallback.Close()
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// open opens a device from its settings, as a channel file gives them.
func open(t *testing.T, kind devices.Kind, health func(error), settings string, args ...any) any {
	t.Helper()
	c, findings := config.Loader{}.Decode(kind, fmt.Sprintf(settings, args...))
	if findings != nil {
		t.Fatal(findings)
	}
	device, err := kind.Open(c, devices.Env{Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Health: health})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.(io.Closer).Close() })
	return device
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}
