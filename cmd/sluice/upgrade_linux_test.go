package main

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/migrations"
)

func TestUpgradeLeavesReleasedMigrationsUnchanged(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, record *releaseRecord) {
		if len(record.Migrations) == 0 {
			t.Fatal("the record names no migration")
		}
		for name, want := range record.Migrations {
			content, err := migrations.Files.ReadFile(name)
			requireNoError(t, err)
			if fmt.Sprintf("%x", sha256.Sum256(content)) != want {
				t.Errorf("%s has changed since its release; put the change in a new migration", name)
			}
		}
	})
}

func TestUpgradeOpensAReleasedDatabaseWholeAndDrainsItInOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	forEachRelease(t, func(t *testing.T, record *releaseRecord) {
		n := serveUpgraded(t, record)
		for _, call := range record.Reads {
			n.wantAnswer(call)
		}
		n.wantSent("before anything is resumed", nil)

		want := maps.Clone(record.Opened)
		for _, step := range record.Drain {
			n.wantAnswer(step.releaseCall)
			maps.Copy(want, step.Counts)
			n.awaitCounts(step.Purpose, want)
			n.wantSent(step.Purpose, step.Sent)
		}
	})
}

// serveUpgraded runs the built binary on a copy of the release's dump, and waits until the running job has ended.
func serveUpgraded(t *testing.T, record *releaseRecord) *releaseNode {
	t.Helper()
	n := newReleaseNode(t, record)
	n.process = serveCapped(t, n.env, record.dir+"/channels", record.restore(t), releaseFlags()...)
	n.awaitJobs()
	n.awaitCounts("after the upgrade", record.Opened)
	return n
}

// wantAnswer repeats a call, and compares the answer with the release's.
func (n *releaseNode) wantAnswer(call releaseCall) {
	n.t.Helper()
	status, answer := n.sendWhenListening(call)
	if status != call.Status {
		n.t.Fatalf("%s gave %d, want %d: %s", call.Request, status, call.Status, answer)
	}
	if call.Answer == nil {
		return
	}
	for _, difference := range answerDifferences("answer", comparableAnswer(call.Request, answer), call.Answer) {
		n.t.Errorf("%s: %s", call.Request, difference)
	}
}

// sendWhenListening repeats a call to the source of orders until that has started.
func (n *releaseNode) sendWhenListening(call releaseCall) (status int, answer []byte) {
	n.t.Helper()
	enginetest.Eventually(n.t, func() error {
		status, answer = n.send(call)
		starting := status == 0 || status == 503
		if starting && strings.Contains(call.Request, " /hook") {
			return fmt.Errorf("%s gave %d: %s", call.Request, status, answer)
		}
		return nil
	})
	return status, answer
}

// wantSent checks all that the partner has received since the last check.
func (n *releaseNode) wantSent(purpose string, want []partnerRequest) {
	n.t.Helper()
	got := n.partner.take()
	if !slices.Equal(got, want) {
		n.t.Fatalf("%s: the partner received\n%swant\n%s", purpose, requestLines(got), requestLines(want))
	}
}

func requestLines(requests []partnerRequest) string {
	var lines strings.Builder
	for _, request := range requests {
		fmt.Fprintf(&lines, "%+v\n", request)
	}
	return lines.String()
}

// answerDifferences lists where decoded JSON differs from what the release answered.
// An object may have gained keys, and a secret that the release masked may be shown.
func answerDifferences(at string, got, want any) (differences []string) {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(want)) {
				differences = append(differences, answerDifferences(at+"."+key, got[key], want[key])...)
			}
			return differences
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				differences = append(differences, answerDifferences(fmt.Sprintf("%s[%d]", at, i), got[i], want[i])...)
			}
			return differences
		}
	case string:
		if got, ok := got.(string); ok && (got == want || maskReleaseSecrets(got) == want) {
			return nil
		}
		// A restricted message has its full reason only in its history.
		summary, restricted := strings.CutSuffix(fmt.Sprint(got), "; details are shown to administrators")
		if restricted && at == "answer.reason" && strings.Contains(want, summary) {
			return nil
		}
	default:
		if got == want {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, want %v", at, got, want)}
}

func maskReleaseSecrets(text string) string {
	return strings.NewReplacer(releaseBillingKey, "[redacted]", releasePortalPassword, "[redacted]").Replace(text)
}
