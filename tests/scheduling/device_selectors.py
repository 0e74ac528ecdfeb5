"""Selectors, and what each gives on one device. tests/cluster checks the tables against the scheduler."""

from autoscaler.cluster.cel import Version, compile_selector
from nodegroups import parse_quantity

DRIVER = "gpu.example.com"
DEVICE = {
    "name": "gpu-0",
    "attributes": {
        "type": {"string": "gpu"},
        "productName": {"string": "NVIDIA A100-SXM4-80GB"},
        "word": {"string": "größe"},
        "index": {"int": 3},
        "rdma": {"bool": True},
        "capability": {"version": "8.0.0"},
        "firmware": {"version": "1.2.3-rc.2+build.7"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
    },
    "capacity": {"memory": {"value": "80Gi"}, "share": {"value": "1500m"}, "huge": {"value": "100Ti"}},
}


def verdict(expression):
    attributes = {
        name: Version(value) if kind == "version" else value
        for name, attribute in DEVICE["attributes"].items()
        for kind, value in attribute.items()
    }
    capacity = {name: parse_quantity(each["value"]) for name, each in DEVICE["capacity"].items()}
    return compile_selector(expression).matches(DRIVER, attributes, capacity)


def _table(text):
    """One selector a line, in which `$A` is the device's own attributes and `$C` its own capacity."""
    lines = [line.strip() for line in text.strip().splitlines()]
    for short, field in (("$A", "attributes"), ("$C", "capacity")):
        lines = [line.replace(short, f"device.{field}['{DRIVER}']") for line in lines]
    return lines


TRUE = _table(r"""
    true
    device.driver == 'gpu.example.com' && $A.type == "gpu"
    $A.rdma
    $A['rdma'] == true && $A.index > 0 && $A.index < 3.5 && $A.index == 3.0
    !device.allowMultipleAllocations
    device.attributes['resource.kubernetes.io'].pcieRoot in ['pci0000:00', 'pci0000:80']
    $A.productName.lowerAscii().matches('^.*a100.*$')
    $A.productName.contains('A100') && $A.productName.startsWith('NVIDIA') && $A.productName.endsWith('GB')
    $A.productName.matches('^[A-Z]{6} [A-Z][0-9]{3}(-[A-Z0-9]{4}){2}$')
    'gpu.example.com' in device.attributes && 'memory' in $C && has($A.type)
    device.attributes[device.driver].type == 'gpu'
    size(device.attributes) == 2 && size(device.attributes['other']) == 0 && device.capacity.size() == 1
    has(device.attributes.other) && device.attributes[?'other'].hasValue() && has(device.driver)
    size(device.attributes.other) == 0 && size(device.capacity[device.driver + 'x']) == 0
    cel.bind(gpu, $A, gpu.rdma && gpu.index == 3)
    cel.bind(d, device, cel.bind(all, d.attributes, !has(all['other'].x) && all[d.driver].rdma))
    cel.bind(A, 1, cel.bind(B, 2, cel.bind(string, 3, A + B == string + 0 && B + 0 == A + 1)))
    [1].all(device, device == 1)
    $A.?missing.orValue('none') == 'none' && $A[?'index'].orValue(0) == 3
    $A.?index.optMap(i, i + 1).value() == 4 && !optional.none().hasValue()
    $A.missing == 1 || true
    device.attributes.exists_one(domain, domain == 'gpu.example.com') && $C.exists_one(x, x == 'memory')
    device.attributes.all(domain, device.attributes[domain].all(name, name != ''))
    $A.exists(name, value, name == 'index' && value == 3)
    [1, 2, 3].map(x, x * 20).filter(x, x > 50) == [60] && [5].transformList(i, x, i + x) == [5]
    type($A.type) in [string] && type($A.index) in [int] && !(type($A.capability) in [string])
    $C.memory.compareTo(quantity('40Gi')) >= 0 && $C.memory.isGreaterThan(quantity('80G'))
    $C.memory == quantity('81920Mi') && !($C.memory == quantity('85899345921'))
    $C.memory in [quantity('40Gi'), quantity('80Gi')]
    $C.memory.sub(quantity('1n')).isLessThan($C.memory) && $C.memory.add(1).isGreaterThan($C.memory)
    quantity('0.1').add(quantity('0.2')) == quantity('300m') && quantity('1e3') == quantity('1k')
    quantity('9999999999999999999999999999G').isGreaterThan(quantity('8Ei'))
    quantity('9Ei') == quantity('10Ei') && quantity('0.1n') == quantity('1n')
    $C.memory.asInteger() / 1073741824 == 80 && $C.memory.isInteger() && !$C.share.isInteger()
    quantity('50k').add(20).sub(quantity('100k')).sub(-50000).asInteger() == 20
    $C.share.asApproximateFloat() == 1.5 && sign($C.share) == 1 && sign(quantity('-1m')) == -1
    isQuantity('1.3Gi') && !isQuantity('1,3G') && !isQuantity('200K') && !isQuantity('')
    $A.capability == semver('8.0.0') && $A.capability.compareTo(semver('10.0.0')) == -1
    $A.firmware.major() == 1 && $A.firmware.minor() == 2 && $A.firmware.patch() == 3
    $A.firmware == semver('1.2.3-rc.2') && $A.firmware.isLessThan(semver('1.2.3'))
    $A.firmware.isLessThan(semver('1.2.3-rc.10')) && $A.firmware.isLessThan(semver('1.2.3-rc.a'))
    $A.firmware.isGreaterThan(semver('1.2.3-rc')) && $A.firmware.isGreaterThan(semver('1.2.3-9'))
    $A.capability == semver('v08', true) && isSemver('v1.01', true) && !isSemver('1.0-rc', true)
    !isSemver('v1.0.0') && !isSemver('1.0') && !isSemver('1.0.0-01') && !isSemver('1.0.0+') && !isSemver('')
    $A.capability in [semver('8.0.0'), semver('9.0.0')]
    $A.capability != '8.0.0'
    $A.productName.split('-')[2] == '80GB' && $A.productName.replace('-', '').size() == 19
    $A.word.size() == 5 && $A.word.charAt(2) == 'ö' && $A.word.substring(2, 4) == 'öß'
    $A.word.indexOf('e') == 4 && $A.word.lastIndexOf('ß') == 3 && $A.word.upperAscii() == 'GRößE'
    ' a '.trim() == 'a' && strings.quote('a') == '"a"'
    int($A.productName.find('[0-9]+')) == 100 && $A.type.find('[0-9]') == '' && string($A.index) == '3'
    $A.productName.findAll('[0-9]+') == ['100', '4', '80'] && 'a-b'.findAll('[^-]') == ['a', 'b']
    sets.contains([1, 3], [$A.index]) && sets.intersects([1], [1, 2]) && sets.equivalent([1, 1], [1])
    [1, 3, 2].max() == 3 && [2, 1].min() == 1 && [1, 2].sum() == 3 && [1, 2].isSorted()
    [4, 5, 4].indexOf(4) == 0 && [4, 5, 4].lastIndexOf(4) == 2 && [4].indexOf(5) == -1
""")

FALSE = _table(r"""
    false
    device.driver == 'other.example.com' && device.attributes['other.example.com'].type == 'gpu'
    $A.missing == 1 && false
    'other' in device.attributes
    device.attributes['other'].size() > 0 || 'other' in device.attributes || size(device.attributes) > 2
    has(device.attributes['other'].type)
    $A.index == '3' || $A.type == 3 || $A.rdma == 1
    '8.0.0' == $A.capability
    $A.capability == null
    $C.memory.isGreaterThan(quantity('80Gi')) || $C.memory.isLessThan(quantity('80Gi'))
    $A.capability in [semver('9.0.0')]
    $A.productName.matches('(?i)h100|^a100')
    [2, 1].isSorted()
""")

# The scheduler fails on these too.
FAILING = _table(r"""
    $A.missing
    !($A['missing'] == 1)
    device.attributes['other'].missing.isGreaterThan(quantity('0'))
    $A.type
    $A.type > 1
    dyn($A.index).exists(x, x > 0)
    int($A.rdma) == 1
    $A.capability == '8.0.0'
    $A.capability in ['8.0.0']
    $A.capability > $A.firmware
    $A.capability.size() > 0
    $A.capability.major == 8
    string($A.capability) == '8.0.0'
    $A.capability.isGreaterThan(quantity('1'))
    $A.capability.isInteger()
    $A.type.isGreaterThan(semver('1.0.0'))
    $C.share.asInteger() == 1
    quantity($A.type) == quantity('1')
    semver($A.type) == semver('1.0.0')
    int(' ' + string($A.index)) == 3
    $A.index / ($A.index - 3) == 1
    $A.index + 9223372036854775807 > 0
    $A.type.substring(4) == ''
    [$A.index].filter(x, x > 5).min() == 0
""")

# The API server takes these. We give no verdict, since ours might differ.
UNSUPPORTED = _table(r"""
    isURL($A.type)
    ip('10.0.0.1').family() == 4
    '%d'.format([3]) == '3'
    [$A.capability] == [$A.index]
    $A.?capability == optional.of(1)
    duration('1h') > duration('1m')
    string(1000000.0 * double($A.index)) == '3e+06'
    {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}
    [device.attributes][0]['other'].size() == 0
    quantity('1.5Gi').isInteger()
    $C.share.add($C.share).isInteger()
    $C.huge.isInteger()
    isQuantity('Mi')
    quantity('2') == quantity('1').add(1)
    $A.type.matches($A.type)
    'aaa'.findAll('^a') == ['a']
    $A.type.findAll('x*').size() == 4
""")
