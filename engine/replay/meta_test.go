package replay_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestWhatIsBesideTheBody(t *testing.T) {
	t.Parallel()
	w := world{url: pgtest.URL(t), partner: partner(t), kinds: builtin.Kinds()}
	channel := fmt.Sprintf(`
name: tags
devices:
  - {name: store, type: queue, order_by: .who, fields: {amount: .n}}
  - {name: tag, type: transform, meta: {region: .region, token: '"${secret:REPLAY_TEST_TOKEN}"', count: .n}}
  - {name: keep, type: file-write, path: '%s/all.txt', append: true}
  - {name: erp, type: http-send, url: PARTNER/orders, headers: {X-Who: '{{ .who }}'}}
  - {name: next, type: queue, order_by: '$key + "!"'}
  - {name: look, type: postgres, url: %q, statement: 'SELECT $1::int AS n', params: [.n], into: meta.row}
  - {name: last, type: queue}
`, t.TempDir(), w.url)
	node := enginetest.Start(t, enginetest.Setup{URL: w.url, Channels: []string{w.text(channel)}, Kinds: w.kinds, Env: map[string]string{"REPLAY_TEST_TOKEN": secret}})
	enginetest.Enqueue(t, node.MustQueue(t, "tags", "store"), "", `{"who": "ann", "region": "eu", "n": 7}`)
	enginetest.AwaitCounts(t, node.MustQueue(t, "tags", "last"), repository.Counts{Processed: 1})

	if r := w.report(t, channel); r.Same != 3 || !slices.Equal(r.HeadersNotCompared, []string{"erp", "look"}) {
		t.Errorf("unchanged: %+v", r)
	}
	for queue, want := range map[string]bool{"next": true, "last": false} {
		_, out, _ := w.run(t, strings.Replace(channel, "[.n]", "[.n + 1]", 1), "--queue", queue)
		if strings.Contains(out, "headers or parameters of look") != want || strings.Contains(out, "headers") != want {
			t.Errorf("%s: %s", queue, out)
		}
	}

	const metadata, label = "1 store metadata: would leave with other metadata", "1 store label: would be stored with another key or other fields"
	for _, c := range []struct{ old, edited, want, diff string }{
		{"region: .region", "region: .who", metadata, `- $meta.region: "eu"|+ $meta.region: "ann"`},
		{"region: .region", "zone: .region", metadata, `- $meta.region: "eu"|+ $meta.zone: "eu"`},
		{"count: .n", "count: .n | tostring", metadata, `- $meta.count: 7|+ $meta.count: "7"`},
		{"${secret:REPLAY_TEST_TOKEN}", "none", metadata, `- $meta.token: (not shown, since it may hold a secret)|+ $meta.token: "none"`},
		{`TOKEN}"'`, `TOKEN}" | @base64'`, metadata, `- $meta.token: (not shown, since it may hold a secret)|+ $meta.token: (not shown, since it may hold a secret)`},
		{"order_by: .who", "order_by: .region", label, `- $key: "ann"|+ $key: "eu"`},
		{"amount: .n", "amount: .n + 1", label, `- fields.amount: "7"|+ fields.amount: "8"`},
	} {
		r := w.report(t, strings.Replace(channel, c.old, c.edited, 1))
		if wantGroups(t, r.Differences, c.want); len(r.Differences) == 1 {
			if got := strings.Join(r.Differences[0].Samples[0].Diff, "|"); got != c.diff {
				t.Errorf("%s: the diff is %s", c.edited, got)
			}
		}
	}
}

func TestAKeyMadeFromTheSourcesIsNotMadeTwice(t *testing.T) {
	t.Parallel()
	const channel = `
name: tags
devices:
  - {name: store, type: queue, order_by: '"eu-" + $key', fields: {lane: $key}}
  - {name: tag, type: transform, meta: {lane: $key}}
`
	w := world{url: pgtest.URL(t), kinds: builtin.Kinds()}
	store := enginetest.Start(t, enginetest.Setup{URL: w.url, Channels: []string{channel}, Kinds: w.kinds}).MustQueue(t, "tags", "store")
	enginetest.Enqueue(t, store, "ann", `{}`)
	enginetest.AwaitCounts(t, store, repository.Counts{Processed: 1})
	if r := w.report(t, channel); r.Same != 1 {
		t.Errorf("unchanged: %+v", r)
	}
}
