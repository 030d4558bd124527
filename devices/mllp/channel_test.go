package mllp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func channel(address, listener, queue, rest string) string {
	return fmt.Sprintf("name: c\ndevices:\n- {name: in, type: mllp-listen, listen: %q%s}\n- {name: q, type: queue%s}\n%s", address, listener, queue, rest)
}

func start(t *testing.T, text string) (*enginetest.Node, *operate.Queue) {
	node := enginetest.Start(t, enginetest.Setup{Channels: []string{text}, Kinds: builtin.Kinds()})
	return node, node.MustQueue(t, "c", "q")
}

func TestOnlyAResendWithTheSameBytesIsADuplicate(t *testing.T) {
	address := freeAddress(t)
	_, q := start(t, channel(address, "", "", ""))
	p := dial(t, address)
	p.write(framed(adt("1", "")) + framed(adt("1", "")) + framed(adt("1", "")+"NTE|1\r"))
	p.want("AA|1", "AA|1", "AA|1")
	enginetest.AwaitCounts(t, q, record.Counts{Processed: 2})
}

func TestAFrameThatIsNotHL7CanBeRequeued(t *testing.T) {
	address := freeAddress(t)
	_, q := start(t, channel(address, "", "", ""))
	p := dial(t, address)
	p.write(framed("hello"))
	p.want("AR|")
	enginetest.AwaitCounts(t, q, record.Counts{Errored: 1})
	if _, err := q.Act(t.Context(), operate.BulkAction{Action: record.Requeue, IDs: []string{"1"}}); err != nil {
		t.Fatal(err)
	}
	enginetest.AwaitCounts(t, q, record.Counts{Processed: 1})
}

func TestAConnectionLastsThroughAReload(t *testing.T) {
	for _, mode := range []string{", mode: regular", ", mode: synchronous"} {
		address := freeAddress(t)
		node, _ := start(t, channel(address, "", mode, ""))
		p := dial(t, address)
		reload := func(listener string) {
			node.Rewrite(channel(address, listener, mode, ""))
			if _, err := node.Reload(t.Context()); err != nil {
				t.Error(err)
			}
		}
		reloaded := make(chan struct{})
		go func() {
			defer close(reloaded)
			for _, listener := range []string{", max_wait: 20s", ", max_wait: 30s", ", max_wait: 40s"} {
				reload(listener)
			}
		}()
		sent := int64(0)
		for isReloading := true; isReloading; sent++ {
			select {
			case <-reloaded:
				isReloading = false
			default:
			}
			p.write(framed(adt(fmt.Sprint(sent), "")))
			p.want(fmt.Sprint("AA|", sent))
		}
		enginetest.AwaitCounts(t, node.MustQueue(t, "c", "q"), record.Counts{Processed: sent})
		enginetest.Eventually(t, func() error {
			shown, _, err := node.As(account.Viewer).Connections(t.Context(), "c")
			if len(shown) != 1 || shown[0].Peer != p.LocalAddr().String() || shown[0].Messages != sent {
				return fmt.Errorf("the connections are %+v: %w", shown, err)
			}
			return nil
		})

		reload(", allow_from: 10.0.0.1")
		p.write(framed(adt("refused", "")))
		p.want("")
	}
}

func TestAQueryGetsTheChannelsReply(t *testing.T) {
	queries := 0
	partner := serve(t, bind(t), func(p *peer, _ int, id string) {
		queries++
		p.write(ack(map[string]string{"known": "AA", "unknown": "AE"}[id], fmt.Sprint(id, "|answer ", queries)))
	})
	address := freeAddress(t)
	start(t, channel(address, ", reply: body", ", mode: synchronous", "- {name: ask, type: mllp-send, pass_reply: true, address: '"+partner+"'}"))
	p := dial(t, address)
	p.write(strings.Repeat(framed(adt("known", "")), 2) + framed(adt("unknown", "")))
	p.want("AA|known|answer 1", "AA|known|answer 2", "AE|unknown|the message failed at the device ask")
}
