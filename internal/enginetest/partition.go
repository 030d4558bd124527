package enginetest

import (
	"bytes"
	"sync"
)

// syncLength is the size of the message with which a client has its statements committed.
const syncLength = 5

// A partition holds back all that would cross a [Proxy], the closing of a
// connection included, and lets it through late, as TCP does.
type partition struct {
	mu sync.Mutex
	// healed is nil while traffic flows.
	healed chan struct{}
	// marker, unless nil, is what the partition waits for, and struck is closed when it has come.
	marker []byte
	struck chan struct{}
}

// Partition cuts the node off in both directions, and tells neither side. It returns [Proxy.Heal].
func (p *Proxy) Partition() (heal func()) {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	p.partition.begin()
	return p.Heal
}

// PartitionWithin begins a partition in the middle of the next commit whose
// arguments hold marker: the server runs its statements, keeps their locks, and
// waits for the word to commit. The returned channel is closed at that moment.
func (p *Proxy) PartitionWithin(marker string) <-chan struct{} {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	p.partition.marker, p.partition.struck = []byte(marker), make(chan struct{})
	return p.partition.struck
}

// Heal ends a partition, and delivers what it held back.
func (p *Proxy) Heal() {
	p.partition.mu.Lock()
	defer p.partition.mu.Unlock()
	if p.partition.healed != nil {
		close(p.partition.healed)
	}
	p.partition.healed, p.partition.marker = nil, nil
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

// strike begins the partition that waits for a part of request, if there is one.
func (p *partition) strike(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.marker == nil || !bytes.Contains(request, p.marker) {
		return false
	}
	p.begin()
	p.marker = nil
	close(p.struck)
	return true
}
