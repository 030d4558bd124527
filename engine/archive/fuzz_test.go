package archive

import (
	"bytes"
	"reflect"
	"testing"
	"testing/iotest"
	"time"
)

func FuzzWhatIsImportedSurvivesAnExport(f *testing.F) {
	for _, seed := range []string{
		"", "id,state", "\xff\xfe{\x00}\x00", `{"body":"a"}` + "\r\n\r" + `{"erased":true,"id":"7"}`,
		"\uFEFF" + `{"sluice_export":1}` + "\n" + `{"body_base64":"/wA=","key":"k","ahead":true}` + "\n" + `{"end":true}`,
		`{"body":"\ud800","trace_id":"0123456789abcdef0123456789abcdef","metadata":{"a":{"type":"binary","label":"l","base64":"AA=="}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		records, err := readAll(bytes.NewReader(file))
		if err != nil && len(err.Error()) > 1000 {
			t.Fatalf("the error has %d bytes", len(err.Error()))
		}
		slowly, slowErr := readAll(iotest.OneByteReader(bytes.NewReader(file)))
		if !reflect.DeepEqual(slowly, records) || (slowErr == nil) != (err == nil) {
			t.Fatalf("whole it gives %+v, %v, and byte by byte %+v, %v", records, err, slowly, slowErr)
		}
		var export bytes.Buffer
		if err := writeAll(NewLines(&export, "c", "q", time.Now()), records...); err != nil {
			t.Fatal(err)
		}
		if again, err := readAll(bytes.NewReader(export.Bytes())); err != nil || !reflect.DeepEqual(again, records) {
			t.Fatalf("%+v is exported as %s, and comes back as %+v, %v", records, &export, again, err)
		}
	})
}
