package status

import (
	"encoding/json"
	"reflect"
	"strconv"
	"testing"
)

// fill gives every field that has a name in JSON a value of its own.
func fill(v reflect.Value, next *int) {
	*next++
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), next)
		fill(v.Index(1), next)
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), next)
		}
	case reflect.String:
		v.SetString("\"é\n\\" + strconv.Itoa(*next))
	case reflect.Int64:
		v.SetInt(int64(*next))
	case reflect.Float64:
		v.SetFloat(float64(*next) + 0.5)
	case reflect.Bool:
		v.SetBool(true)
	}
}

func TestEveryFieldIsWritten(t *testing.T) {
	var want, got Report
	fill(reflect.ValueOf(&want).Elem(), new(0))
	if err := json.Unmarshal(want.JSON(), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: %s", err, want.JSON())
	}
}
