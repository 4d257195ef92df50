package abi

import "unsafe"

type pointer = unsafe.Pointer

const (
	statusOK           = 0
	bufferAnswer       = 4
	bufferPluginConfig = 7
	answerHeaderMap    = 6
	clockWall          = 0
	clockMonotonic     = 1
	noGRPCStatus       = -1
)

//go:wasmimport wasi_snapshot_preview1 clock_time_get
func clockTimeGet(clock uint32, precision uint64, nanoseconds pointer) uint32

//go:wasmimport env proxy_log
func proxyLog(level uint32, message string) uint32

//go:wasmimport env proxy_set_tick_period_milliseconds
func proxySetTickPeriod(milliseconds uint32) uint32

//go:wasmimport env proxy_set_effective_context
func proxySetEffectiveContext(id uint32) uint32

//go:wasmimport env proxy_get_header_map_pairs
func proxyGetHeaderMapPairs(kind uint32, data, size pointer) uint32

//go:wasmimport env proxy_replace_header_map_value
func proxyReplaceHeaderMapValue(kind uint32, name, value string) uint32

//go:wasmimport env proxy_remove_header_map_value
func proxyRemoveHeaderMapValue(kind uint32, name string) uint32

//go:wasmimport env proxy_get_buffer_bytes
func proxyGetBufferBytes(kind, offset, limit uint32, data, size pointer) uint32

//go:wasmimport env proxy_set_buffer_bytes
func proxySetBufferBytes(kind, offset, length uint32, data string) uint32

//go:wasmimport env proxy_continue_stream
func proxyContinueStream(side uint32) uint32

//go:wasmimport env proxy_close_stream
func proxyCloseStream(side uint32) uint32

//go:wasmimport env proxy_send_local_response
func proxySendLocalResponse(status uint32, detail, body, headers string, grpcStatus int32) uint32

//go:wasmimport env proxy_get_property
func proxyGetProperty(path string, data, size pointer) uint32

//go:wasmimport env proxy_set_property
func proxySetProperty(path, value string) uint32

//go:wasmimport env proxy_get_shared_data
func proxyGetSharedData(key string, data, size, version pointer) uint32

//go:wasmimport env proxy_set_shared_data
func proxySetSharedData(key, value string, version uint32) uint32

//go:wasmimport env proxy_http_call
func proxyHTTPCall(cluster, headers, body, trailers string, milliseconds uint32, token pointer) uint32

//go:wasmimport env proxy_define_metric
func proxyDefineMetric(kind uint32, name string, id pointer) uint32

//go:wasmimport env proxy_increment_metric
func proxyIncrementMetric(id uint32, delta int64) uint32

//go:wasmimport env proxy_record_metric
func proxyRecordMetric(id uint32, value uint64) uint32
