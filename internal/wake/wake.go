// Package wake tells a goroutine that there is something to look at.
package wake

// Nudge wakes whoever waits on c, or else the next to wait. It never blocks. c has room for one.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
