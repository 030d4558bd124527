package reference_test

import (
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/cli"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/reference"
	"github.com/sluice-engine/sluice/web"
)

const repositoryRoot = "../../.."

var update = flag.Bool("update", false, "rewrite the pages in docs/reference")

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestTheSettingsPageIsCurrent(t *testing.T) {
	page, err := reference.Settings(builtin.Kinds())
	if err != nil {
		t.Fatal(err)
	}
	checkPage(t, "settings.md", page)
}

func TestTheCommandsPageIsCurrent(t *testing.T) {
	t.Setenv("COLUMNS", "100") // help is wrapped to this width
	page, err := reference.Commands(func(command ...string) (string, error) {
		var out strings.Builder
		code := cli.Run(append(command, "--help"), builtin.Kinds(), &out, &out)
		if code != 0 {
			return "", fmt.Errorf("the help of %q exited with %d: %s", command, code, &out)
		}
		return out.String(), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	checkPage(t, "commands.md", page)
}

func TestTheAPIPageIsCurrent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node")
	}
	node := startNode(t, "name: orders\ndevices: [{name: store, type: queue}]\n")
	page, err := reference.API([]byte(get(t, node, "/api/v1/openapi.json")))
	if err != nil {
		t.Fatal(err)
	}
	checkPage(t, "api.md", page)
}

// alertingChannel errors every message, and sends the alert about that to a webhook.
const alertingChannel = `
name: orders
devices:
- {name: store, type: queue, alerts: [{when: open_errors}], notify: [{webhook: "%s"}]}
- {name: refuse, type: filter, keep: "false", as: errored}
`

// A scrape has only the metrics that have a series. So this test causes a
// device call, a run of maintenance, an open alert and an undelivered notice.
func TestTheMetricsPageIsCurrent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node")
	}
	webhook := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(webhook.Close)
	node := startNode(t, fmt.Sprintf(alertingChannel, webhook.URL))
	enginetest.Enqueue(t, node.MustQueue(t, "orders", "store"), "", "{}")

	var scrape string
	enginetest.Eventually(t, func() error {
		_, err := node.Maintenance.Maintain(t.Context())
		if err != nil {
			return err
		}
		scrape = get(t, node, "/metrics")
		for _, name := range []string{
			"device_call_duration_seconds", "queue_last_maintenance_timestamp_seconds", "alert_open",
			"alert_notices_stuck",
		} {
			if !strings.Contains(scrape, "# HELP sluice_"+name+" ") {
				return fmt.Errorf("the scrape has no sluice_%s", name)
			}
		}
		return nil
	})
	page, err := reference.Metrics(scrape)
	if err != nil {
		t.Fatal(err)
	}
	checkPage(t, "metrics.md", page)
}

func startNode(t *testing.T, channel string) *enginetest.Node {
	t.Helper()
	return enginetest.Start(t, enginetest.Setup{
		Channels: []string{channel},
		Kinds:    builtin.Kinds(),
		Options:  engine.Options{Log: slog.New(slog.DiscardHandler)},
	})
}

// get returns the body of the node's response to an administrator.
func get(t *testing.T, node *enginetest.Node, path string) string {
	t.Helper()
	const token = "the-token"
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response := httptest.NewRecorder()
	web.New(node.Node, web.Options{Token: token}).ServeHTTP(response, request)
	if response.Code != http.StatusOK {
		t.Fatalf("GET %s answered %d: %s", path, response.Code, response.Body)
	}
	return response.Body.String()
}

// checkPage compares a page in docs/reference with want. With -update it writes the page first.
func checkPage(t *testing.T, name, want string) {
	t.Helper()
	file := filepath.Join(repositoryRoot, "docs", "reference", name)
	if *update {
		err := os.WriteFile(file, []byte(want), 0o644)
		if err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Errorf("docs/reference/%s is stale; run %s", name, reference.UpdateCommand)
	}
}
