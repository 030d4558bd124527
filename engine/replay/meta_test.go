package replay_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMetadataKeysAndFieldsAreCompared(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts another node, and replays it ten times")
	}
	t.Parallel()
	f := fixture{url: pgtest.URL(t), partner: partner(t), kinds: builtin.Kinds()}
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
`, t.TempDir(), f.url)
	node := enginetest.Start(t, enginetest.Setup{
		URL:      f.url,
		Channels: []string{f.text(channel)},
		Kinds:    f.kinds,
		Env:      map[string]string{"REPLAY_TEST_TOKEN": secret},
	})
	enginetest.Enqueue(t, node.MustQueue(t, "tags", "store"), "", `{"who": "ann", "region": "eu", "n": 7}`)
	enginetest.AwaitCounts(t, node.MustQueue(t, "tags", "last"), record.Counts{Processed: 1})

	if r := f.report(t, channel); r.Same != 3 || !slices.Equal(r.HeadersNotCompared, []string{"erp", "look"}) {
		t.Errorf("unchanged: %+v", r)
	}
	for queue, want := range map[string]bool{"next": true, "last": false} {
		_, out, _ := f.run(t, strings.Replace(channel, "[.n]", "[.n + 1]", 1), "--queue", queue)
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
		{
			`TOKEN}"'`, `TOKEN}" | @base64'`, metadata,
			`- $meta.token: (not shown, since it may hold a secret)|+ $meta.token: (not shown, since it may hold a secret)`,
		},
		{"order_by: .who", "order_by: .region", label, `- $key: "ann"|+ $key: "eu"`},
		{"amount: .n", "amount: .n + 1", label, `- fields.amount: "7"|+ fields.amount: "8"`},
	} {
		r := f.report(t, strings.Replace(channel, c.old, c.edited, 1))
		wantGroups(t, r.Differences, c.want)
		if len(r.Differences) == 1 {
			if got := strings.Join(r.Differences[0].Samples[0].Diff, "|"); got != c.diff {
				t.Errorf("%s: the diff is %s", c.edited, got)
			}
		}
	}
}

func TestAKeyDerivedFromTheSourceKeyIsNotDerivedAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	const channel = `
name: tags
devices:
  - {name: store, type: queue, order_by: '"eu-" + $key', fields: {lane: $key}}
  - {name: tag, type: transform, meta: {lane: $key}}
`
	f := fixture{url: pgtest.URL(t), kinds: builtin.Kinds()}
	store := enginetest.Start(t, enginetest.Setup{URL: f.url, Channels: []string{channel}, Kinds: f.kinds}).MustQueue(t, "tags", "store")
	enginetest.Enqueue(t, store, "ann", `{}`)
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 1})
	if r := f.report(t, channel); r.Same != 1 {
		t.Errorf("unchanged: %+v", r)
	}
}
