<?xml version="1.0" encoding="UTF-8"?>
<!-- Only fetches Redisson and its dependencies; `tests/run interop` compiles Driver.java against them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lock-tests</groupId>
  <artifactId>redisson-driver</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.redisson</groupId>
      <artifactId>redisson</artifactId>
      <version>${redisson.version}</version>
    </dependency>
  </dependencies>
</project>
