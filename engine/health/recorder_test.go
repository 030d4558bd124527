package health_test

import (
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/stage"
)

// BenchmarkRecordingAPass measures what health adds to each call of a device.
func BenchmarkRecordingAPass(b *testing.B) {
	var r health.Recorder
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			r.AddResult(devices.Pass(), stage.Effect{})
		}
	})
}
