package engine

import (
	"context"
	"sync"
)

// A valve says whether a channel's source may take messages in. The zero valve is open.
type valve struct {
	mu   sync.Mutex
	shut bool
	// turn ends the wait, or the run, that began under the present setting.
	turn context.CancelFunc
}

func (v *valve) set(shut bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.shut != shut && v.turn != nil {
		v.turn()
	}
	v.shut = shut
}

func (v *valve) isShut() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.shut
}

// whileOpen calls run each time that the valve opens, with a context that ends when it shuts. It returns when ctx ends.
func (v *valve) whileOpen(ctx context.Context, run func(context.Context)) {
	for ctx.Err() == nil {
		spell, turn := context.WithCancel(ctx)
		v.mu.Lock()
		shut := v.shut
		v.turn = turn
		v.mu.Unlock()
		if !shut {
			run(spell)
		}
		<-spell.Done()
		turn()
	}
}
