package enginetest

import (
	"bytes"
	"sync"
)

// syncLength is the size of PostgreSQL's Sync message, which commits the statements that a client has sent.
const syncLength = 5

// A partition blocks all traffic through a [Proxy], including the closing of a connection. When it ends, the
// traffic is delivered late, as with TCP.
type partition struct {
	mu sync.Mutex
	// healed is nil while traffic flows.
	healed chan struct{}
	// marker, unless nil, is the text in a request that starts the partition. triggered is closed when that
	// happens.
	marker    []byte
	triggered chan struct{}
}

// Partition cuts the node off in both directions, without notifying either side. It returns [Proxy.Heal].
func (p *Proxy) Partition() (heal func()) {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	p.partition.begin()
	return p.Heal
}

// PartitionWithin begins a partition in the middle of the next commit whose arguments contain marker. The
// server runs the statements, keeps their locks, and waits for the Sync message. The returned channel is
// closed at that moment.
func (p *Proxy) PartitionWithin(marker string) <-chan struct{} {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	p.partition.marker = []byte(marker)
	p.partition.triggered = make(chan struct{})
	return p.partition.triggered
}

// Heal ends a partition, and delivers the blocked traffic.
func (p *Proxy) Heal() {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	if p.partition.healed != nil {
		close(p.partition.healed)
	}
	p.partition.healed = nil
	p.partition.marker = nil
}

func (p *partition) begin() {
	if p.healed == nil {
		p.healed = make(chan struct{})
	}
}

// wait returns when traffic flows.
func (p *partition) wait() {
	p.mu.Lock()
	healed := p.healed
	p.mu.Unlock()
	if healed != nil {
		<-healed
	}
}

// trigger begins a partition if request contains the marker, and reports whether it did.
func (p *partition) trigger(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.marker == nil || !bytes.Contains(request, p.marker) {
		return false
	}
	p.begin()
	p.marker = nil
	close(p.triggered)
	return true
}
