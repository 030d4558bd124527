package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// smallObjects returns JSON of about so many megabytes, which takes far more memory once it is parsed.
func smallObjects(megabytes int) string {
	const item = `{"sku":"A-1","qty":1},`
	return `{"id":"1","items":[` + strings.Repeat(item, megabytes<<20/len(item)-1) + `{}]}`
}

// packedZeros returns gzip, in base64, that unpacks to so many megabytes.
func packedZeros(t *testing.T, megabytes int) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(bytes.Repeat([]byte("0"), megabytes<<20)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func TestBodiesThatExpandDrainWithinTheCap(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const decode, unpack = "name: decode, type: codec, decode: base64", "name: unpack, type: codec, decode: gzip"
	for name, devices := range map[string][]string{
		"in a batch":         {"name: store, type: queue, mode: batch, history: none", decode, unpack},
		"in lanes":           {"name: store, type: queue, concurrency: 100, history: none", decode, unpack},
		"ahead of the queue": {"name: in, type: timer, cron: '@yearly'", decode, unpack, "name: store, type: queue, history: none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const messages = 60
			body := packedZeros(t, 20)
			p := serveCapped(t, nil, writeChannel(t, ordersWith(devices...)), pgtest.URL(t))
			p.post(store+"/pause", "")
			p.importAll(messages, true, func(int) string { return body })
			p.post(store+"/resume", "")
			p.awaitQueue("store", counts{Processed: messages})
		})
	}
}

func TestABatchOfFilesToSplitDrainsWithinTheCap(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	// Each part carries its file's metadata, so the parts of all files are far above the cap.
	const files, lines = 24, 5000
	p := serveCapped(t, nil, writeChannel(t, ordersWith(
		"name: store, type: queue, mode: batch",
		`name: mark, type: transform, meta: {note: '"x" * 4000'}`,
		"name: rows, type: split, by: lines",
		"name: parts, type: queue, disabled: true",
	)), pgtest.URL(t))
	p.post(store+"/pause", "")
	p.importAll(files, false, func(int) string { return strings.Repeat("a row\n", lines) })
	p.post(store+"/resume", "")
	p.awaitQueue("store", counts{Processed: files})
	p.awaitQueue("parts", counts{Queued: files * lines})
}

func TestLanesOfLargeJSONDrainWithinTheCap(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const messages = 6
	p := serveCapped(t, nil, writeChannel(t, ordersWith(
		"name: store, type: queue, concurrency: 16, fields: {id: .id}",
		"name: count, type: transform, jq: '.count = (.items | length)'",
	)), pgtest.URL(t), "--max-jq-time", "1m")
	p.post(store+"/pause", "")
	for range messages {
		p.post(store+"/messages", smallObjects(10))
	}
	p.post(store+"/resume", "")
	p.awaitQueue("store", counts{Processed: messages})
}

func TestALargeBodyIsParsedOnlyAsFarAsItIsRead(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := serveCapped(t, nil, writeChannel(t, ordersWith(
		"name: store, type: queue, order_by: .id",
		`name: first, type: filter, keep: '.id == "1"'`,
		`name: all, type: filter, keep: '.items | length > 0'`,
	)), pgtest.URL(t))
	p.post(store+"/pause", "")
	id := p.post(store+"/messages", smallObjects(60))
	p.post(store+"/resume", "")
	p.awaitQueue("store", counts{Errored: 1})
	// The key and the first filter read one member. The second filter needs the whole, which cannot fit.
	if m := p.stored(id); m.Key != "1" || m.Device != "all" || !strings.Contains(m.Reason, memoryLimitReason) {
		t.Errorf("the message is %+v", m)
	}
}
